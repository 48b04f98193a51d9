"""From Hamiltonians to a trained model and a report. The manual is docs/campaigns.md."""

from snakemake.utils import min_version

from hzlib.campaign.launch import Launch

min_version("9.27")

# The settings are config/config.yaml, beside this file, with those of `config` on top.
campaign = Launch(workflow, config, workflow.current_basedir)
plan = campaign.plan
OUT = plan.files.outdir
FAMILY_BATCHES = expand("family-{tag}", tag=list(plan.families))
FAMILY_MODELS = expand(OUT / "train/families/{tag}/model.eqx", tag=list(plan.families))


wildcard_constraints:
    shard=r"\d+",
    batch=r"\d+",


rule all:
    default_target: True
    input:
        OUT / "report/summary.csv",
        OUT / "report/results.h5",
        OUT / "report/index.html",


include: "workflow/rules/systems.smk"
include: "workflow/rules/training.smk"
include: "workflow/rules/solving.smk"
include: "workflow/rules/experiments.smk"


# Any stage can be named on the command line, even one with wildcards or one that is skipped.
campaign.name_stages(
    load_systems=rules.load_systems.output,
    pool_shard=expand(rules.pool_shard.output, shard=plan.parts("pool_shard")),
    pool=rules.pool.output if plan.trains else [],
    burn_in=expand(rules.burn_in.output, batch=[*plan.parts("burn_in"), *FAMILY_BATCHES]),
    train=[OUT / "train/model.eqx", *FAMILY_MODELS],
    finetune=expand(rules.finetune.output, batch=plan.parts("finetune")),
    evaluate=expand(rules.evaluate.output, batch=plan.parts("evaluate")),
    magnetisation=rules.magnetisation.output,
    thermal=rules.thermal.output,
    dynamics=rules.dynamics.output,
)


# What a skipped stage comes to.
rule nothing:
    input:
        [],


onstart:
    campaign.start()


onsuccess:
    campaign.succeeded()


onerror:
    campaign.failed()
