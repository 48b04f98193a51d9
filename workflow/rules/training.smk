# Snakemake deletes the outputs of a job that fails. So walkers and checkpoints are undeclared:
# they are kept under a digest of all that shapes them, and a job that runs again goes on from them.
# Both rules have jobs for the general model, and one for each family: `either` tells them apart.


rule burn_in:
    """Equilibrate the walkers of a batch of the pool's shards, or find a family's starts."""
    input:
        campaign.either(OUT / "pool/manifest.json", lambda tag: []),
    output:
        OUT / "burn_in/batch-{batch}.json",
    wildcard_constraints:
        batch=r"\d+|family-[^/]+",
    log:
        OUT / "logs/burn_in-{batch}.log",
    params:
        settings=campaign.either(
            plan.settings("seed", "model", "router", "sampler", "burn_in", "train.bond_dimension"),
            lambda tag: [plan.families[tag].key, plan.campaign.train.family.steps is None],
        ),
        batches=campaign.either(len(plan.parts("burn_in")), lambda tag: 1),
        weights=campaign.either(plan.keys["weights"], lambda tag: None),
        code=campaign.code("burn_in"),
    threads: campaign.threads("burn_in")
    resources:
        **campaign.resources("burn_in"),
    conda:
        "../../environment.yml"
    shell:
        "{HZLIB} burn_in output={output:q} --part {wildcards.batch:q} --cores {threads} --log {log:q}"


rule train:
    """Train the general model or a family's, from the last checkpoint if there is one."""
    input:
        campaign.either(
            [
                OUT / "pool/manifest.json",
                *expand(OUT / "burn_in/batch-{batch}.json", batch=plan.parts("burn_in")),
            ],
            lambda tag: OUT / f"burn_in/batch-family-{tag}.json",
        ),
    output:
        OUT / "train/{family}model.eqx",
    wildcard_constraints:
        family=r"(?:families/[^/]+/)?" if plan.trains else r"families/[^/]+/",
    log:
        OUT / "logs/{family}train.log",
    params:
        settings=campaign.either(
            plan.settings("train.steps", "train.batch", "train.estimator", "train.optimizer"),
            lambda tag: plan.settings("train.family.steps"),
        ),
        checkpoints=campaign.either(plan.trajectory, lambda tag: plan.families[tag].key),
        code=campaign.code("train"),
    threads: campaign.threads("train")
    resources:
        **campaign.resources("train"),
    conda:
        "../../environment.yml"
    shell:
        "{HZLIB} train output={output:q} --part={wildcards.family:q} --cores {threads} --log {log:q}"


if not plan.trains:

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
