"""Spark NLP's jars, added to a running session when they are first needed."""

import threading
from collections.abc import Sequence
from typing import Any

from py4j.java_gateway import JavaClass
from py4j.protocol import Py4JJavaError
from pyspark.sql import SparkSession

from nli_spark.runtime.errors import SetupError

SPARK_NLP_VERSION = "5.5.3"
AWS_VERSION = "1.12.500"
# Each Maven artifact, with a class that tells whether the session has it already.
# The rest of Spark NLP's dependencies, TensorFlow and ONNX among them, are never loaded.
ANNOTATION_JARS = {
    f"com.johnsnowlabs.nlp:spark-nlp_2.12:{SPARK_NLP_VERSION}": "com.johnsnowlabs.nlp.Annotation",
    # No service is called, but a class that every model loads names this jar's exceptions.
    f"com.amazonaws:aws-java-sdk-core:{AWS_VERSION}": "com.amazonaws.AmazonServiceException",
}

_lock = threading.Lock()
_added: dict[str, str] = {}  # the file of each artifact that was put on the driver's class path


def add_jars(spark: SparkSession, artifacts: dict[str, str] = ANNOTATION_JARS) -> None:
    """Make the artifacts' classes loadable on the driver, from any thread, and on the executors."""
    jvm: Any = spark._jvm
    context = spark.sparkContext._jsc.sc()
    # Spark NLP would otherwise configure a session of its own, in a thread that has none.
    jvm.org.apache.spark.sql.SparkSession.setActiveSession(spark._jsparkSession)
    with _lock:
        missing = [name for name, known in artifacts.items() if not _has_class(jvm, known)]
        for artifact in missing:
            loader = _driver_loader(jvm, missing)
            _added[artifact] = _resolve(jvm, artifact)
            loader.addURL(jvm.java.io.File(_added[artifact]).toURI().toURL())
        if not context.isLocal():
            for artifact in artifacts.keys() & _added.keys():
                context.addJar(jvm.java.io.File(_added[artifact]).toURI().toString())


def java_cause(error: Py4JJavaError) -> str:
    """The first line of a JVM exception."""
    return str(error.java_exception.toString()).splitlines()[0][:300]


def _has_class(jvm: Any, name: str) -> bool:
    return isinstance(getattr(jvm, name), JavaClass)


def _driver_loader(jvm: Any, missing: Sequence[str]) -> Any:
    """The class loader that spark-submit made: the outermost one that takes jars, which all threads share."""
    extensible = jvm.org.apache.spark.util.MutableURLClassLoader._java_lang_class
    loader, outermost = jvm.Thread.currentThread().getContextClassLoader(), None
    while loader is not None:
        outermost = loader if extensible.isInstance(loader) else outermost
        loader = loader.getParent()
    if outermost is None:
        raise SetupError(
            f"Jars cannot be added to this session. Start it with --packages {','.join(missing)}."
        )
    return outermost


def _resolve(jvm: Any, artifact: str) -> str:
    """Fetch one jar with Spark's own Ivy, which honours spark.jars.ivy, .ivySettings and .repositories."""
    try:
        uri = jvm.java.net.URI(f"ivy://{artifact}?transitive=false")
        return str(jvm.org.apache.spark.util.DependencyUtils.resolveMavenDependencies(uri).head())
    except Py4JJavaError as error:
        raise SetupError(
            f"Spark NLP needs {artifact}, which could not be fetched from Maven Central "
            f"({java_cause(error)}). Check the network, name a mirror in spark.jars.repositories, "
            "or give the file in spark.jars."
        ) from error
