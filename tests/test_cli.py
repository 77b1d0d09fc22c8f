import errno
import itertools
import shlex
from pathlib import Path

import pytest

from nli_spark import cli
from nli_spark.errors import InputError, ModelChangedError, SettingsError
from nli_spark.storage.location import Location
from tests.invented import invented_essays, saved


@pytest.mark.parametrize("name", cli.JOBS)
def test_each_job_has_a_script_and_an_example_that_parses(name, capsys):
    assert f'run_job("{name}")' in (Path(__file__).parents[1] / "jobs" / f"{name}.py").read_text()
    example = cli.JOBS[name].example
    assert bool(cli.read_settings(name, shlex.split(example)).out) == cli.JOBS[name].writes
    with pytest.raises(SystemExit, match="0"):
        cli.read_settings(name, ["--help"])
    assert f"nli-spark {name} {example}" in capsys.readouterr().out


@pytest.mark.parametrize("name", cli.JOBS)
def test_with_no_flags_a_job_reads_the_sample_and_says_so(name, caplog):
    caplog.set_level("INFO")
    settings = cli.read_settings(name, [])
    assert settings.essays.path == "sample:essays.csv"
    assert not cli.JOBS[name].writes or settings.out.startswith("out/")
    assert "conf/default.toml" in caplog.text


def test_flags_win_over_set_and_set_over_the_file(tmp_path):
    (tmp_path / "my.toml").write_text('seed = 1\nsystem = "stacked"\nout = "a"\n')
    flags = ["--out", "c", "--set", "out=b", "--set", "seed=2", "--config", str(tmp_path / "my.toml")]
    settings = cli.read_settings("train", [*flags, "--essays", "e.csv"])
    assert (settings.system, settings.seed, settings.out) == ("stacked", 2, "c")


def test_a_missing_flag_is_named():
    with pytest.raises(SettingsError, match="train needs --essays"):
        cli.read_settings("train", ["--out", "model"])


def test_a_mistake_is_one_message_and_status_2(capsys):
    with pytest.raises(SystemExit, match="2"):
        cli.main(["train", "--essays", "e.csv", "--out", "m", "--system", "svm"])
    captured = capsys.readouterr()
    assert captured.out == ""
    assert captured.err.startswith("error: In the flags: system is 'svm'") and captured.err.count("\n") == 1


@pytest.mark.parametrize(("kind", "status"), [(InputError, 2), (ModelChangedError, 1)])
def test_an_error_in_a_worker_is_one_message_and_keeps_its_status(spark, capsys, tmp_path, kind, status):
    def refuse(batches):
        raise kind("line 3 is wrong")
        yield

    with pytest.raises(Exception, match="line 3") as raised:
        spark.range(1, numPartitions=1).mapInArrow(refuse, "id long").collect()
    assert cli._report(raised.value, tmp_path / "log") == status
    assert capsys.readouterr().err.endswith("error: line 3 is wrong\n")


def status_of(*arguments):
    with pytest.raises(SystemExit) as raised:
        cli.main(list(map(str, arguments)))
    return raised.value.code


@pytest.mark.parametrize("job", ["train", "predict"])
def test_a_disk_that_fills_at_any_write_gives_status_1_and_a_retry_mends_it(tmp_path, monkeypatch, job):
    essays = ["--essays", saved(invented_essays(6), tmp_path)]
    flags = [*essays, "--system", "tfidf"]
    if job == "predict":
        assert status_of("train", *flags, "--out", tmp_path / "model") == 0
        flags = [*essays, "--model", tmp_path / "model"]
    writing = Location.writing

    def filling_after(writes):
        counted = itertools.count()

        def write(location):
            if next(counted) >= writes:
                raise OSError(errno.ENOSPC, "No space left on device")
            return writing(location)

        return write

    for writes in itertools.count():
        command = [job, *flags, "--out", tmp_path / f"{writes}/out"]
        with monkeypatch.context() as patch:
            patch.setattr(Location, "writing", filling_after(writes))
            status = status_of(*command)
        if status == 0:
            break
        assert (status, status_of(*command)) == (1, 0)
    assert writes > 3


def test_a_full_disk_behind_any_message_gives_status_1():
    error = InputError("essays.csv.gz cannot be unpacked")
    assert cli._report(error, None) == 2
    error.__cause__ = OSError(errno.ENOSPC, "No space left on device")
    assert cli._report(error, None) == 1


def test_a_failure_has_status_1_and_its_trace_goes_to_the_log(capsys, tmp_path):
    assert cli._report(KeyError("lost"), tmp_path / "log") == 1
    assert str(tmp_path / "log") in capsys.readouterr().err
    assert "KeyError: 'lost'" in (tmp_path / "log").read_text()


@pytest.mark.parametrize("flag", ["--out", "--background", "--language"])
def test_a_repeated_flag_of_one_value_is_refused(flag):
    with pytest.raises(SettingsError, match=f"{flag} is given twice"):
        cli.read_settings("train", ["--essays", "e.csv", flag, "de", flag, "it"])


def test_in_a_container_of_yarn_the_log_is_where_yarn_gathers_it(tmp_path, monkeypatch):
    monkeypatch.setenv("CONTAINER_ID", "container_1_0001_01_000001")
    monkeypatch.setenv("LOG_DIRS", f"{tmp_path}/first,{tmp_path}/second")
    monkeypatch.setattr(cli, "StageCache", None)
    assert status_of("inspect", "--essays", "sample:essays.csv", "--out", tmp_path / "out") == 1
    [log] = tmp_path.glob("first/nli-spark-inspect-*.log")
    assert "TypeError" in log.read_text()
