"""The `audit` job."""

from nli_spark.jobs.job import TRAINING, Job
from nli_spark.settings import Settings
from nli_spark.spark.runner import Runner
from nli_spark.storage.location import Location
from nli_spark.storage.outputs import publish
from nli_spark.storage.stages import StageCache


def run(settings: Settings, cache: StageCache, runner: Runner, out: Location) -> None:
    from nli_spark.evaluation.audit import AUDIT_FORMAT, audit
    from nli_spark.report.evaluation import audit_page, audit_text

    with publish(out, "audit", AUDIT_FORMAT) as draft:
        findings = audit(settings, cache, runner)
        (draft.folder / "audit.json").write_json(findings)
        (draft.folder / "audit.html").write_text(audit_page(findings))
    print(audit_text(findings))
    print(f"The page is {out / 'audit.html'}")


JOB = Job(
    summary="Show how much of a score is language, and how much is topic, names or copied text.",
    example="--essays essays.csv --out audit",
    flags=tuple(flag for flag in TRAINING if flag.name != "--mask-names"),
    run=run,
)
