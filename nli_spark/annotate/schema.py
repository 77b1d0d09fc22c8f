# MOVED
from nli_spark.corpus.schema import ANNOTATED_SCHEMA, ANNOTATION_FIELDS, Annotation, Layer  # noqa: F401
