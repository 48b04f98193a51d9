rule finetune:
    """Refine the states of a batch of systems."""
    input:
        files.systems,
        files.model,
    output:
        driver.outputs("finetune", "{part}"),
    log:
        files.log("finetune", "{part}"),
    params:
        **driver.params("finetune"),
    threads: driver.threads("finetune")
    resources:
        **driver.resources("finetune"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} finetune {wildcards.part} --cores {threads} --log {log:q}"


rule evaluate:
    """Measure the refined states of a batch."""
    input:
        files.systems,
        files.batch("finetune", "{part}"),
    output:
        driver.outputs("evaluate", "{part}"),
    log:
        files.log("evaluate", "{part}"),
    params:
        **driver.params("evaluate"),
    threads: driver.threads("evaluate")
    resources:
        **driver.resources("evaluate"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} evaluate {wildcards.part} --cores {threads} --log {log:q}"


rule report:
    """Gather every system's result."""
    input:
        files.systems,
        driver.products("evaluate"),
    output:
        driver.outputs("report"),
    log:
        files.log("report"),
    params:
        **driver.params("report"),
    threads: driver.threads("report")
    resources:
        **driver.resources("report"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} report --cores {threads} --log {log:q}"
