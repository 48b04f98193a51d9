"""From Hamiltonians to a trained model and a report. The manual is docs/campaigns.md."""

from pathlib import Path

from snakemake.utils import min_version

from hzlib.campaign.driver import Driver

min_version("9.27")

# The settings are config/config.yaml, beside this file, with those of `config` on top.
driver = Driver(workflow, config, Path(str(workflow.current_basedir)))
files = driver.files


wildcard_constraints:
    part=r"\d+",


rule all:
    default_target: True
    input:
        driver.up_to("report"),


include: "workflow/rules/systems.smk"
include: "workflow/rules/training.smk"
include: "workflow/rules/solving.smk"


# What a target comes to when the campaign skips its stage.
rule nothing:
    input:
        [],


onstart:
    driver.start()


onsuccess:
    driver.succeeded()


onerror:
    driver.failed()
