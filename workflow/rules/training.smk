# Snakemake deletes the outputs of a job that fails. So walkers and checkpoints are undeclared:
# they are kept under a digest of all that shapes them, and a job that runs again goes on from them.
# Both rules have jobs for the general model, and one for each family: what is marked `general`
# or `family` holds for those jobs alone.
general, family = campaign.for_the_general_model, campaign.for_a_family


rule burn_in:
    """Equilibrate the walkers of a batch of the pool's shards, or find a family's starts."""
    input:
        manifest=general(OUT / "pool/manifest.json"),
    output:
        OUT / "burn_in/batch-{batch}.json",
    wildcard_constraints:
        batch=r"\d+|family-[^/]+",
    log:
        OUT / "logs/burn_in-{batch}.log",
    params:
        settings=general(
            plan.settings("seed", "model", "router", "sampler", "burn_in", "train.bond_dimension")
        ),
        batches=general(len(plan.parts("burn_in"))),
        weights=general(plan.keys["weights"]),
        starts=family(lambda tag: [plan.families[tag].key, plan.campaign.train.family.steps is None]),
        code=campaign.code("burn_in"),
        hzlib=campaign.command,
    threads: campaign.threads("burn_in")
    resources:
        **campaign.resources("burn_in"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} burn_in output={output:q} --part {wildcards.batch:q} --cores {threads} --log {log:q}"


rule train:
    """Train the general model or a family's, from the last checkpoint if there is one."""
    input:
        manifest=general(OUT / "pool/manifest.json"),
        walkers=general(expand(OUT / "burn_in/batch-{batch}.json", batch=plan.parts("burn_in"))),
        starts=family(lambda tag: OUT / f"burn_in/batch-family-{tag}.json"),
    output:
        # train/model.eqx, or train/families/<tag>/model.eqx
        OUT / "train/{family}model.eqx",
    wildcard_constraints:
        family=r"(?:families/[^/]+/)?" if plan.trains else r"families/[^/]+/",
    log:
        OUT / "logs/{family}train.log",
    params:
        settings=general(
            plan.settings("train.steps", "train.batch", "train.estimator", "train.optimizer")
        ),
        checkpoints=general(plan.trajectory),
        course=family(lambda tag: [plan.families[tag].key, plan.settings("train.family.steps")]),
        code=campaign.code("train"),
        hzlib=campaign.command,
    threads: campaign.threads("train")
    resources:
        **campaign.resources("train"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} train output={output:q} --part={wildcards.family:q} --cores {threads} --log {log:q}"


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
            hzlib=campaign.command,
        resources:
            **campaign.resources("initial_model"),
        conda:
            "../../environment.yml"
        shell:
            "{params.hzlib} initial_model output={output:q} --log {log:q}"
