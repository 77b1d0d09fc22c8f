"""Files in a store, through Hadoop's file systems in the driver's JVM. Failures are raised as OSError."""

import errno
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from nli_spark.errors import SetupError
from nli_spark.spark import jvm
from nli_spark.spark.jars import require_connector
from nli_spark.storage.location import Status

# These rename one file over another in one step.
_HDFS_SCHEMES = ("hdfs:", "viewfs:", "webhdfs:")
_ABORTABLE = "fs.capability.outputstream.abortable"
_BUFFER_BYTES = 1 << 16
# What a user must correct. Any other exception is taken for a failure of the store, which may pass.
_ERROR_NUMBERS = {
    "FileNotFoundException": errno.ENOENT,
    "AccessDeniedException": errno.EACCES,
    "AccessControlException": errno.EACCES,
    "FileAlreadyExistsException": errno.EEXIST,
    "ParentNotDirectoryException": errno.ENOTDIR,
    "UnknownStoreException": errno.ENXIO,
    "AWSBadRequestException": errno.EINVAL,
    "IllegalArgumentException": errno.EINVAL,
}


class HadoopPath:
    def __init__(self, spark: SparkSession, uri: str) -> None:
        jvm.require_classic(spark, f"Reaching {uri}")
        self._spark, self._uri = spark, uri
        self._hadoop = jvm.classes(spark).org.apache.hadoop
        self._filesystem = _filesystem(spark, "/".join(uri.split("/")[:3]))
        with self._errors():
            self._path = self._hadoop.fs.Path(uri)

    def status(self) -> Status:
        with self._errors():
            return _status(self._filesystem.getFileStatus(self._path))

    def listing(self) -> dict[str, Status]:
        with self._errors():
            return {row.getPath().getName(): _status(row) for row in self._filesystem.listStatus(self._path)}

    def delete(self) -> None:
        with self._errors():
            self._filesystem.delete(self._path, True)

    def head(self, size: int) -> bytes:
        """The first bytes, decompressed as Spark would, without fetching the rest."""
        with self._errors(), closing(self._filesystem.open(self._path)) as stream:
            codecs = self._hadoop.io.compress.CompressionCodecFactory(self._filesystem.getConf())
            codec = codecs.getCodec(self._path)
            content = codec.createInputStream(stream) if codec else stream
            commons = jvm.classes(self._spark).org.apache.commons.io
            return bytes(commons.IOUtils.toByteArray(commons.input.BoundedInputStream(content, size)))

    def download(self, target: Path) -> None:
        target.parent.mkdir(parents=True, exist_ok=True)
        with self._errors():
            local = self._hadoop.fs.Path(f"file://{target}")
            self._filesystem.copyToLocalFile(False, self._path, local, True)

    def replace_with(self, source: "HadoopPath") -> None:
        """Become a whole copy of `source`. A copy that fails leaves what was here."""
        with self._errors():
            # S3 shows an upload only once it is whole, and can drop one. Other stores show what has come.
            if self._filesystem.hasPathCapability(self._path, _ABORTABLE):
                self._upload(source)
                return
            draft = HadoopPath(self._spark, f"{self._uri.rpartition('/')[0]}/.{uuid.uuid4().hex}.tmp")
            draft._upload(source)
            self._rename_from(draft._path)

    def _rename_from(self, draft: Any) -> None:
        filesystem, fs = self._filesystem, self._hadoop.fs
        if self._uri.startswith(_HDFS_SCHEMES):
            if filesystem.exists(self._path):
                filesystem.setPermission(draft, filesystem.getFileStatus(self._path).getPermission())
            overwrite = jvm.array(self._spark, fs.Options.Rename, [fs.Options.Rename.OVERWRITE])
            context = fs.FileContext.getFileContext(self._path.toUri(), filesystem.getConf())
            context.rename(draft, self._path, overwrite)
        elif not filesystem.rename(draft, self._path):
            filesystem.delete(self._path, False)
            if not filesystem.rename(draft, self._path):
                raise OSError(errno.EIO, f"{draft.toString()} is whole, but cannot be renamed to {self._uri}")

    def _upload(self, source: "HadoopPath") -> None:
        # Hadoop's FileUtil.copy closes its output after a read error too, and that publishes the part.
        size = source._filesystem.getFileStatus(source._path).getLen()
        with closing(source._filesystem.open(source._path)) as content:
            upload = self._filesystem.create(self._path, True)
            try:
                self._hadoop.io.IOUtils.copyBytes(content, upload, _BUFFER_BYTES)
                if upload.getPos() != size:
                    raise OSError(errno.EIO, f"{source._uri} gave {upload.getPos():,} of its {size:,} bytes")
            except BaseException:
                if upload.hasCapability(_ABORTABLE):
                    upload.abort()
                else:  # Only a draft is uploaded in this way.
                    with suppress(*jvm.ERRORS):
                        upload.close()
                    self.delete()
                raise
            upload.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except jvm.ERRORS as error:
            cause = jvm.cause(error)
            exception = cause.partition(":")[0].rpartition(".")[2]
            raise OSError(_ERROR_NUMBERS.get(exception, errno.EIO), f"{self._uri}: {cause}") from error


@lru_cache(maxsize=32)
def _filesystem(spark: SparkSession, store: str) -> Any:
    require_connector(spark, store)
    try:
        root = jvm.classes(spark).org.apache.hadoop.fs.Path(f"{store}/")
        return root.getFileSystem(jvm.hadoop_configuration(spark))
    except jvm.ERRORS as error:
        raise SetupError(
            f"Spark cannot open {store}: {jvm.cause(error)}. Check the path and the store's settings, "
            "which docs/cluster.md lists. A path in S3 starts with s3a://."
        ) from error


def _status(row: Any) -> Status:
    modified = row.getModificationTime() / 1000
    # Only some stores' statuses have an ETag. In the others, a file's time is that of its upload.
    etag = row.getEtag() if "getEtag" in dir(row) else None
    return row.isDirectory(), row.getLen(), modified, modified, etag or str(modified)
