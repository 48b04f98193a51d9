# Snakemake deletes the outputs of a job that fails. So walkers and checkpoints are undeclared:
# they are kept under a digest of all that shapes them, and a job that runs again goes on from them.


rule burn_in:
    """Equilibrate the walkers of a batch of the pool's shards."""
    input:
        manifest=OUT / "pool/manifest.json",
    output:
        OUT / "burn_in/batch-{batch}.json",
    log:
        OUT / "logs/burn_in-{batch}.log",
    params:
        settings=plan.settings("seed", "model", "router", "sampler", "burn_in", "train.bond_dimension"),
        batches=len(plan.parts("burn_in")),
        weights=plan.keys["weights"],
        code=campaign.code("burn_in"),
    threads: campaign.threads("burn_in")
    resources:
        **campaign.resources("burn_in"),
    conda:
        "../../environment.yml"
    shell:
        "{HZLIB} burn_in manifest={input.manifest:q} output={output:q}"
        " --part {wildcards.batch} --cores {threads} --log {log:q}"


if plan.trains:

    rule train:
        """Train the model, from the last checkpoint if there is one."""
        input:
            manifest=OUT / "pool/manifest.json",
            walkers=expand(OUT / "burn_in/batch-{batch}.json", batch=plan.parts("burn_in")),
        output:
            OUT / "train/model.eqx",
        log:
            OUT / "logs/train.log",
        params:
            settings=plan.settings("train.steps", "train.batch", "train.estimator", "train.optimizer"),
            checkpoints=plan.trajectory,
            code=campaign.code("train"),
        threads: campaign.threads("train")
        resources:
            **campaign.resources("train"),
        conda:
            "../../environment.yml"
        shell:
            "{HZLIB} train manifest={input.manifest:q} output={output:q}"
            " --cores {threads} --log {log:q}"

else:

    rule initial_model:
        """With no training, the model is `train.init` itself."""
        output:
            OUT / "train/model.eqx",
        log:
            OUT / "logs/initial_model.log",
        params:
            settings=plan.settings("seed", "model"),
            weights=plan.keys["weights"],
            code=campaign.code("initial_model"),
        resources:
            **campaign.resources("initial_model"),
        conda:
            "../../environment.yml"
        shell:
            "{HZLIB} initial_model output={output:q} --log {log:q}"
