# The users' files are no rule's input: they count by their content, through `params`.


rule load_systems:
    """Read the systems to solve."""
    output:
        OUT / "systems.h5",
    log:
        OUT / "logs/load_systems.log",
    params:
        systems=plan.keys["load_systems"],
        code=campaign.code("load_systems"),
        hzlib=campaign.command,
    resources:
        **campaign.resources("load_systems"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} load_systems output={output:q} --log {log:q}"


rule pool_shard:
    """Generate one file of the training pool."""
    output:
        OUT / "pool/shard-{shard}.h5",
    log:
        OUT / "logs/pool_shard-{shard}.log",
    params:
        generator=plan.generator.model_dump(),
        size=lambda wildcards: plan.shards.get(wildcards.shard),
        code=campaign.code("pool_shard"),
        hzlib=campaign.command,
    resources:
        **campaign.resources("pool_shard"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} pool_shard output={output:q} --part {wildcards.shard} --log {log:q}"


rule pool:
    """Add the included systems, check the shards and write the manifest."""
    input:
        expand(OUT / "pool/shard-{shard}.h5", shard=plan.parts("pool_shard")),
    output:
        OUT / "pool/manifest.json",
    log:
        OUT / "logs/pool.log",
    params:
        settings=plan.settings("pool.on_the_fly", "pool.include_share", "pool.augment"),
        systems=plan.keys["pool"],
        code=campaign.code("pool"),
        hzlib=campaign.command,
    resources:
        **campaign.resources("pool"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} pool output={output:q} --log {log:q}"
