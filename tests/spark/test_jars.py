import ast
import re
import threading
import time
import zipfile
from contextlib import nullcontext
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from nli_spark.annotate.spark_nlp import choose_tagger
from nli_spark.errors import SettingsError, SetupError
from nli_spark.settings import Settings
from nli_spark.spark import jars, jvm
from nli_spark.spark.launch import profile_keys
from nli_spark.storage.location import PACKAGE_FOLDER, Location
from nli_spark.storage.stages import StageCache
from tests.processes import LOOPBACK

TREEBANK = {"annotate.treebank": "sample:treebank.conllu"}
PRIVATE = re.compile(r"_j(vm|sc|df|c|rdd|sparkSession)$|_java_(obj|lang)|_gateway|_bypass_|_ensure_init")


@pytest.fixture
def repository(tmp_path, monkeypatch):
    """Spark's properties for a Maven repository in a folder, and no other."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    home = tmp_path / "maven/org/example/tool/1.0"
    home.mkdir(parents=True)
    zipfile.ZipFile(home / "tool-1.0.jar", "w").close()
    resolver = f'<ibiblio name="own" m2compatible="true" root="{(tmp_path / "maven").as_uri()}"/>'
    settings = (
        f'<ivysettings><settings defaultResolver="own"/><resolvers>{resolver}</resolvers></ivysettings>'
    )
    (tmp_path / "ivy.xml").write_text(settings)
    return {"spark.jars.ivySettings": str(tmp_path / "ivy.xml")}


def test_a_jar_is_fetched_once_and_a_missing_one_is_named(repository, monkeypatch):
    [jar] = jars.fetch("org.example:tool:1.0", repository)
    assert zipfile.is_zipfile(jar)
    with pytest.raises(SetupError, match=r"tool:2\.0 cannot be fetched .* has it.*spark\.jars"):
        jars.fetch("org.example:tool:2.0", repository)
    monkeypatch.setenv("JAVA_HOME", "/nowhere")
    assert jars.fetch("org.example:tool:1.0", repository) == [jar]


def ivy_settings(folder, root):
    resolver = f'<ibiblio name="own" m2compatible="true" root="{root}"/>'
    (folder / "ivy.xml").write_text(
        f'<ivysettings><settings defaultResolver="own"/><resolvers>{resolver}</resolvers></ivysettings>'
    )


def test_ivys_settings_may_name_their_neighbours(repository, tmp_path):
    ivy_settings(tmp_path, "file://${ivy.settings.dir}/maven")
    assert len(jars.fetch("org.example:tool:1.0", repository)) == 1


@pytest.mark.integration
@pytest.mark.parametrize(
    ("fault", "message"),
    [("refusing", "refused the credentials.* 401"), ("silent", "did not answer"), ("busy", None)],
)
def test_a_repositorys_fault_is_named_or_waited_out(repository, tmp_path, monkeypatch, fault, message):
    pauses = []

    class Repository(SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path / "maven")

        def send_head(self):
            if fault == "silent":
                time.sleep(60)
            elif fault == "refusing" or len(pauses) == 1:
                self.send_error(401 if fault == "refusing" else 503)
            else:
                return super().send_head()

    monkeypatch.setattr(jars, "_SILENT_SECONDS", 2 if fault == "silent" else 60)
    monkeypatch.setattr(jars, "time", SimpleNamespace(sleep=pauses.append))
    with ThreadingHTTPServer((LOOPBACK, 0), Repository) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        ivy_settings(tmp_path, f"http://{LOOPBACK}:{server.server_port}")
        with pytest.raises(SetupError, match=message) if message else nullcontext():
            jars.fetch("org.example:tool:1.0", repository)
        server.shutdown()
    assert len(pauses) == {"refusing": 1, "silent": 3, "busy": 2}[fault]


@pytest.mark.parametrize(
    ("changes", "named", "wanted"),
    [
        ({}, "", []),
        (TREEBANK, "", ["spark-nlp"]),
        (TREEBANK | {"annotate.tagger": "none"}, "", []),
        (TREEBANK, "com.johnsnowlabs.nlp:spark-nlp_2.12:6.4.2", []),
        (TREEBANK | {"out": "s3a://bucket/model"}, "", ["hadoop-aws", "spark-nlp"]),
    ],
)
def test_the_settings_tell_which_jars_are_named_at_launch(monkeypatch, changes, named, wanted):
    monkeypatch.setattr(jars, "spark_nlp_jars", lambda *_: ["spark-nlp"])
    monkeypatch.setattr(jars, "_s3_jars", lambda *_: ["hadoop-aws"])
    assert jars.launch_jars(Settings().changed(changes), {}, named) == wanted


@pytest.mark.parametrize(
    ("spark_version", "artifact"),
    [("3.5.7", "spark-nlp_2.12"), ("4.0.0", "spark-nlp-spark400_2.13"), ("4.1.4", "spark-nlp_2.13")],
)
def test_spark_nlp_is_chosen_by_the_spark_in_use(spark_version, artifact):
    assert jars.spark_nlp_coordinate(spark_version).split(":")[1] == artifact


def test_where_the_tagger_cannot_run_a_job_stops_and_the_demo_goes_on(
    settings, tmp_path, runner, monkeypatch, caplog
):
    cache = StageCache(Location.parse(tmp_path))

    def unreachable(*_):
        raise SetupError("Maven does not answer.")

    monkeypatch.setattr(jvm, "add_jars", unreachable)
    with pytest.raises(SetupError, match=r"does not answer.* --tagger none"):
        choose_tagger(settings.changed(TREEBANK), cache, runner)
    assert (
        choose_tagger(settings.changed(TREEBANK | {"annotate.tagger_optional": True}), cache, runner) is None
    )
    assert "Going on without tags" in caplog.text


@pytest.mark.spark_nlp
def test_the_version_in_the_session_is_recorded(settings, cache, runner):
    tagger = choose_tagger(settings.changed(TREEBANK), cache, runner)
    jar = jvm.class_loader(runner.spark).getResource("com/johnsnowlabs/nlp/Annotation.class").toString()
    assert f"-{tagger.version}.jar" in jar


def test_keys_come_from_the_chosen_profile_unless_the_environment_has_some(monkeypatch, tmp_path):
    file = tmp_path / "credentials"
    file.write_text(
        "[default]\naws_access_key_id = a\n[work]\naws_access_key_id=b\naws_secret_access_key=c%/+="
    )
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(file))
    monkeypatch.setenv("AWS_PROFILE", "work")
    assert profile_keys() == {"fs.s3a.access.key": "b", "fs.s3a.secret.key": "c%/+="}
    file.write_text("aws_secret_access_key = hidden")
    with pytest.raises(SettingsError, match="aws configure") as raised:
        profile_keys()
    assert "hidden" not in str(raised.value)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "d")
    assert profile_keys() == {}


def test_one_module_alone_uses_sparks_private_names():
    users = {
        path.relative_to(PACKAGE_FOLDER).as_posix()
        for path in PACKAGE_FOLDER.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.Attribute) and PRIVATE.match(node.attr)
    }
    assert users == {"spark/jvm.py"}
