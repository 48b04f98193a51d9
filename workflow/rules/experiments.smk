# An experiment needs only the systems. It is part of the campaign if the config has its section,
# and can always be named on the command line.


rule magnetisation:
    """The magnetisation against the field, at zero temperature."""
    input:
        systems=OUT / "systems.h5",
    output:
        listing=OUT / "magnetisation/batch-0.json",
        table=OUT / "magnetisation/magnetisation.csv",
        results=OUT / "magnetisation/magnetisation.h5",
    log:
        OUT / "logs/magnetisation.log",
    params:
        settings=plan.settings("seed", "magnetisation"),
        code=campaign.code("magnetisation"),
        hzlib=campaign.command,
    threads: campaign.threads("magnetisation")
    resources:
        **campaign.resources("magnetisation"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} magnetisation systems={input.systems:q} output={output.listing:q}"
        " --cores {threads} --log {log:q}"


rule thermal:
    """The susceptibility, specific heat and entropy against temperature."""
    input:
        systems=OUT / "systems.h5",
    output:
        listing=OUT / "thermal/batch-0.json",
        table=OUT / "thermal/thermal.csv",
        results=OUT / "thermal/thermal.h5",
    log:
        OUT / "logs/thermal.log",
    params:
        settings=plan.settings("seed", "thermal"),
        data=plan.keys.get("thermal"),
        code=campaign.code("thermal"),
        hzlib=campaign.command,
    threads: campaign.threads("thermal")
    resources:
        **campaign.resources("thermal"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} thermal systems={input.systems:q} output={output.listing:q}"
        " --cores {threads} --log {log:q}"


rule dynamics:
    """The dynamical structure factor S(q, ω), at zero temperature."""
    input:
        systems=OUT / "systems.h5",
    output:
        listing=OUT / "dynamics/batch-0.json",
        table=OUT / "dynamics/dynamics.csv",
        results=OUT / "dynamics/dynamics.h5",
    log:
        OUT / "logs/dynamics.log",
    params:
        settings=plan.settings("seed", "dynamics"),
        code=campaign.code("dynamics"),
        hzlib=campaign.command,
    threads: campaign.threads("dynamics")
    resources:
        **campaign.resources("dynamics"),
    conda:
        "../../environment.yml"
    shell:
        "{params.hzlib} dynamics systems={input.systems:q} output={output.listing:q}"
        " --cores {threads} --log {log:q}"
