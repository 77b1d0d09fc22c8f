"""Every use of PySpark's and Spark NLP's private names. They offer no public way to do any of this."""

import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from subprocess import Popen
from typing import IO, Any

import pyarrow as pa
from py4j.protocol import Py4JJavaError
from pyspark import RDD, SparkContext, StorageLevel
from pyspark.errors.exceptions.captured import CapturedException
from pyspark.java_gateway import launch_gateway
from pyspark.serializers import NoOpSerializer
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema as from_arrow_schema
from pyspark.sql.pandas.types import to_arrow_schema as to_arrow_schema

from nli_spark.errors import SetupError

ERRORS = (Py4JJavaError, CapturedException)

_adding_jars = threading.Lock()
_added_jars: dict[str, list[Path]] = {}  # by the class that they were added for


def cause(error: Py4JJavaError | CapturedException) -> str:
    """The first line of a JVM exception."""
    text = error.java_exception.toString() if isinstance(error, Py4JJavaError) else error
    return str(text).partition("\n")[0]


def is_running() -> bool:
    return SparkContext._gateway is not None


def own_process() -> Popen[bytes] | None:
    """The JVM, if this process has started it."""
    return getattr(SparkContext._gateway, "proc", None)


def launch(variables: dict[str, str], output: IO[bytes] | None) -> None:
    """Start a JVM that prints to `output`. PySpark gives it our own environment, so `variables` go there."""
    earlier = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        gateway = launch_gateway(popen_kwargs={"stdout": output, "stderr": output})
        SparkContext._ensure_initialized(gateway=gateway)
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(earlier)


def connect() -> Any:
    """The Java packages of the JVM that runs, which may be spark-submit's."""
    SparkContext._ensure_initialized()
    return SparkContext._jvm


def is_connect(spark: object) -> bool:
    """Whether this is a session of Spark Connect, whose client has no JVM."""
    return type(spark).__module__.startswith("pyspark.sql.connect")


def require_classic(spark: object, step: str) -> None:
    if is_connect(spark):
        raise SetupError(f"{step} needs a classic Spark session, and this one is of Spark Connect.")


def context(spark: SparkSession) -> Any:
    """Scala's SparkContext."""
    return spark._jsparkSession.sparkContext()


def classes(spark: SparkSession) -> Any:
    """The driver's Java packages, as attributes: `classes(spark).java.lang.System`."""
    return spark._jvm


def java_version() -> int:
    return int(connect().java.lang.System.getProperty("java.specification.version").removeprefix("1."))


def java_table(table: DataFrame) -> Any:
    return table._jdf


def array(spark: SparkSession, java_class: Any, items: Sequence[Any]) -> Any:
    gateway: Any = spark.sparkContext._gateway
    filled = gateway.new_array(java_class, len(items))
    for position, item in enumerate(items):
        filled[position] = item
    return filled


def hadoop_configuration(spark: SparkSession) -> Any:
    return spark._jsparkSession.sessionState().newHadoopConf()


def register_function(spark: SparkSession, name: str, scala_udf: Any) -> None:
    spark._jsparkSession.udf().register(name, scala_udf)


def class_loader(spark: SparkSession) -> Any:
    return classes(spark).java.lang.Thread.currentThread().getContextClassLoader()


def add_jars(spark: SparkSession, java_class: str, jars: Callable[[], list[Path]]) -> None:
    """Give a running driver and its executors some jars, unless `java_class` is there already.

    SQL's ADD JAR serves one thread only, and gives local tasks a second copy of each class.
    """
    with _adding_jars:
        # A failed attempt to load the class would be remembered, so look for its file.
        if class_loader(spark).getResource(f"{java_class.replace('.', '/')}.class") is None:
            loader = _shared_loader(spark)
            _added_jars[java_class] = jars()
            for jar in _added_jars[java_class]:
                loader.addURL(classes(spark).java.net.URL(jar.as_uri()))
        # The driver's JVM outlives a stopped session, and the executors of the next one start bare.
        if not context(spark).isLocal():
            for jar in _added_jars.get(java_class, []):
                context(spark).addJar(jar.as_uri())


def _shared_loader(spark: SparkSession) -> Any:
    """The class loader that spark-submit made: the outermost that takes jars, which all threads share."""
    extensible = classes(spark).org.apache.spark.util.MutableURLClassLoader._java_lang_class
    loader, outermost = class_loader(spark), None
    while loader is not None:
        outermost = loader if extensible.isInstance(loader) else outermost
        loader = loader.getParent()
    if outermost is None:
        raise SetupError("Jars cannot be added to this session. Name the package when it is started.")
    return outermost


def point_spark_nlp_at(spark: SparkSession) -> None:
    # In a thread with no session, Spark NLP would configure one of its own.
    classes(spark).org.apache.spark.sql.SparkSession.setActiveSession(spark._jsparkSession)
    # It also keeps the first session that it saw, which a notebook may have stopped since.
    helper = getattr(getattr(classes(spark).com.johnsnowlabs.nlp.util.io, "ResourceHelper$"), "MODULE$")
    if helper.spark().sparkContext().isStopped():
        kept_session = helper.getClass().getDeclaredField("spark")
        kept_session.setAccessible(True)
        kept_session.set(helper, spark._jsparkSession)


def arrow_batches(table: DataFrame) -> "RDD[pa.RecordBatch]":
    """The table's rows, in the batches that `mapInArrow` would be given."""
    schema = to_arrow_schema(table.schema)
    serialized: RDD[bytes] = RDD(
        table._jdf.toArrowBatchRdd().toJavaRDD(), table.sparkSession.sparkContext, NoOpSerializer()
    )
    return serialized.map(lambda message: pa.ipc.read_record_batch(pa.py_buffer(message), schema))


def computed_once(table: DataFrame) -> DataFrame:
    """The same table, kept on the executors' disks. Unlike `persist`, it is freed once it is unused."""
    spark: Any = table.sparkSession
    rows = table._jdf.javaRDD().persist(spark.sparkContext._getJavaStorageLevel(StorageLevel.DISK_ONLY))
    return DataFrame(spark._jsparkSession.createDataFrame(rows, table._jdf.schema()), spark)
