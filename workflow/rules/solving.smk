# A batch's output lists one file for each system, kept under a digest of all that it depends on.
# So a job that runs again works only on the systems that are new, changed or failed.


rule finetune:
    """Refine the states of a batch of systems."""
    input:
        systems=OUT / "systems.h5",
        model=OUT / "train/model.eqx",
        families=FAMILY_MODELS,
    output:
        OUT / "finetune/batch-{batch}.json",
    log:
        OUT / "logs/finetune-{batch}.log",
    params:
        settings=plan.settings("seed", "batches", "finetune", "train.family.refine"),
        code=campaign.code("finetune"),
        hzlib=campaign.command,
    threads: campaign.threads("finetune")
    resources:
        **campaign.resources("finetune"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} finetune systems={input.systems:q} model={input.model:q} output={output:q}"
        " --part {wildcards.batch} --cores {threads} --log {log:q}"


rule evaluate:
    """Measure the refined states of a batch."""
    input:
        systems=OUT / "systems.h5",
        refined=OUT / "finetune/batch-{batch}.json",
    output:
        OUT / "evaluate/batch-{batch}.json",
    log:
        OUT / "logs/evaluate-{batch}.log",
    params:
        settings=plan.settings("seed", "evaluate"),
        code=campaign.code("evaluate"),
        hzlib=campaign.command,
    threads: campaign.threads("evaluate")
    resources:
        **campaign.resources("evaluate"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} evaluate systems={input.systems:q} refined={input.refined:q} output={output:q}"
        " --part {wildcards.batch} --cores {threads} --log {log:q}"


rule report:
    """Gather every system's result."""
    input:
        systems=OUT / "systems.h5",
        measured=expand(OUT / "evaluate/batch-{batch}.json", batch=plan.parts("evaluate")),
        experiments=expand(OUT / "{name}/{name}.h5", name=plan.experiments),
    output:
        summary=OUT / "report/summary.csv",
        results=OUT / "report/results.h5",
        page=OUT / "report/index.html",
    log:
        OUT / "logs/report.log",
    params:
        code=campaign.code("report"),
        hzlib=campaign.command,
    resources:
        **campaign.resources("report"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} report systems={input.systems:q} summary={output.summary:q} --log {log:q}"
