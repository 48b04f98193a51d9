rule burn_in:
    """Equilibrate the walkers of a batch of the pool's shards."""
    input:
        files.manifest,
    output:
        driver.outputs("burn_in", "{part}"),
    log:
        files.log("burn_in", "{part}"),
    params:
        **driver.params("burn_in"),
    threads: driver.threads("burn_in")
    resources:
        **driver.resources("burn_in"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} burn_in {wildcards.part} --cores {threads} --log {log:q}"


rule train:
    """Train the model, from the last checkpoint if there is one."""
    input:
        files.manifest,
        driver.products("burn_in"),
    output:
        driver.outputs("train"),
    log:
        files.log("train"),
    params:
        **driver.params("train"),
    threads: driver.threads("train")
    resources:
        **driver.resources("train"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} train --cores {threads} --log {log:q}"


rule initial_model:
    """With no training steps, the model is `train.init` itself."""
    output:
        driver.outputs("initial_model"),
    log:
        files.log("initial_model"),
    params:
        **driver.params("initial_model"),
    threads: driver.threads("initial_model")
    resources:
        **driver.resources("initial_model"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} initial_model --cores {threads} --log {log:q}"


if driver.trains:

    ruleorder: train > initial_model

else:

    ruleorder: initial_model > train
