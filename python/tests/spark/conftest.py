"""One Spark cluster of two executor processes, and one S3 server, both on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import time
from http.client import HTTPConnection
from pathlib import Path

import pytest

# The executors inherit these. Without the first, Amazon's library would ask the cloud's metadata
# service for a region and credentials.
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    AWS_ACCESS_KEY_ID="hashindex-test",
    AWS_SECRET_ACCESS_KEY="hashindex-test",
    AWS_SESSION_TOKEN="",
    SPARK_LOCAL_IP="127.0.0.1",
    SPARK_LOCAL_HOSTNAME="localhost",
    SPARK_SCALA_VERSION="2.13",
    PYSPARK_PYTHON=sys.executable,
)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        pytest.skip("Spark needs Java 17 or later")
    # The jobs are too short to gain from Java's second compiler.
    java = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    settings = {
        "spark.driver.extraJavaOptions": java,
        "spark.executor.extraJavaOptions": java,
        "spark.local.dir": str(tmp_path_factory.mktemp("spark")),
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.execution.arrow.maxRecordsPerBatch": "700",
        "spark.sql.session.timeZone": "Asia/Kolkata",
        # A busy machine must not be taken for a lost executor.
        "spark.worker.timeout": "600",
        "spark.network.timeout": "600s",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    builder = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings)
    with builder.getOrCreate() as session:
        session.sparkContext.addPyFile(str(Path(__file__).with_name("watched_files.py")))
        yield session


@pytest.fixture(scope="session")
def s3_options(tmp_path_factory):
    """The query of a URI that leads to a MinIO server with the bucket `test`."""
    if not shutil.which("minio"):
        pytest.skip("there is no `minio` on the PATH; conda-forge has it as minio-server")
    folder = tmp_path_factory.mktemp("minio")
    (folder / "data" / "test").mkdir(parents=True)
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    settings = {
        "MINIO_ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"],
        "MINIO_BROWSER": "off",
        "MINIO_UPDATE": "off",
        "HOME": str(folder),
    }
    command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", folder / "data"]
    with subprocess.Popen(command, env=os.environ | settings) as server:
        try:
            while not is_ready(port):
                assert server.poll() is None, "MinIO did not start"
                time.sleep(0.1)
            yield f"scheme=http&endpoint_override=127.0.0.1:{port}&region=us-east-1"
        finally:
            server.kill()


def is_ready(port):
    connection = HTTPConnection("127.0.0.1", port)
    try:
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200
    except ConnectionError:
        return False
    finally:
        connection.close()
