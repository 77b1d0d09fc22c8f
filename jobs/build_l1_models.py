"""spark-submit jobs/build_l1_models.py --help"""

from nli_spark.cli import run_job

if __name__ == "__main__":
    run_job("build_l1_models")
