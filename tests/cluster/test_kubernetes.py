"""The rendered manifests: against each other, a real API server, and a real PostgreSQL."""

import gzip
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest
import yaml
from packaging.requirements import Requirement

from support import ROOT, answers, cli, free_port, serving, tracked, wait_for, write

pytestmark = pytest.mark.slow
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
DOCKERFILE = (ROOT / "deploy/Dockerfile").read_text()


@pytest.fixture(scope="module")
def rendered():
    folders = (ROOT / "deploy/kubernetes", ROOT / "deploy/kubernetes/job")
    return "---\n".join(
        subprocess.check_output(["kustomize", "build", f], text=True) for f in folders
    )


@pytest.fixture(scope="module")
def objects(rendered):
    return {(item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(rendered)}


@pytest.fixture(scope="module")
def pods(objects):
    cluster = objects["RayCluster", "recbandit"]["spec"]
    return {
        "head": cluster["headGroupSpec"]["template"],
        "worker": cluster["workerGroupSpecs"][0]["template"],
        "submitter": objects["RayJob", "sweep"]["spec"]["submitterPodTemplate"],
        "mlflow": objects["Deployment", "mlflow"]["spec"]["template"],
        "postgres": objects["Deployment", "postgres"]["spec"]["template"],
    }


def container(pod):
    (only,) = pod["spec"]["containers"]
    return only


def variables(pod):
    return {
        entry["name"]: entry.get("value", entry.get("valueFrom")) for entry in container(pod)["env"]
    }


def test_versions_and_images_agree(objects, pods):
    needs = {need.name: need for need in map(Requirement, PROJECT["dependencies"])}
    ray_version = objects["RayCluster", "recbandit"]["spec"]["rayVersion"]
    assert ray_version in needs["ray"].specifier
    assert f'"ray=={ray_version}"' in DOCKERFILE
    assert "--constraint constraints.txt torch" in DOCKERFILE
    assert f"python:{PROJECT['requires-python'].removeprefix('>=')}" in DOCKERFILE
    assert all(
        (ROOT / name).exists()
        and f"!{name}\n" in Path(ROOT, "deploy/Dockerfile.dockerignore").read_text()
        for line in re.findall(r"COPY (.*) \S+", DOCKERFILE)
        for name in line.split()
    )
    for name, pod in pods.items():
        if name != "postgres":
            assert container(pod)["image"] == f"recbandit:{PROJECT['version']}"
            assert f"USER {pod['spec']['securityContext']['runAsUser']}" in DOCKERFILE


def test_services_ports_and_policies_agree(objects, pods):
    def admitted(server, client, port):
        rules = objects["NetworkPolicy", pods[server]["metadata"]["labels"]["app"]]["spec"][
            "ingress"
        ]
        peer = {"podSelector": {"matchLabels": pods[client]["metadata"]["labels"]}}
        return any(
            peer in r["from"] and {"port": port} in r.get("ports", [{"port": port}]) for r in rules
        )

    ports = {}
    for name in ("mlflow", "postgres"):
        service, (exposed,) = objects["Service", name]["spec"], container(pods[name])["ports"]
        ports[name] = exposed["containerPort"]
        assert service["selector"] == pods[name]["metadata"]["labels"]
        assert service["ports"] == [{"port": ports[name], "targetPort": exposed["name"]}]
        assert container(pods[name]).keys() >= {"readinessProbe", "livenessProbe", "startupProbe"}
    mlflow, postgres = variables(pods["mlflow"]), variables(pods["postgres"])
    assert f"--port={ports['mlflow']}" in container(pods["mlflow"])["args"]
    assert variables(pods["head"])["MLFLOW_TRACKING_URI"] == f"http://mlflow:{ports['mlflow']}"
    assert (mlflow["PGHOST"], mlflow["PGPORT"]) == ("postgres", str(ports["postgres"]))
    assert (mlflow["PGUSER"], mlflow["PGPASSWORD"]) == (
        postgres["POSTGRES_USER"],
        postgres["POSTGRES_PASSWORD"],
    )
    assert admitted("mlflow", "head", ports["mlflow"])
    assert admitted("postgres", "mlflow", ports["postgres"])
    assert admitted("head", "submitter", 8265)
    assert admitted("head", "worker", 6379)
    assert not admitted("postgres", "worker", ports["postgres"])


def test_mounts_agree(objects, pods):
    for pod in pods.values():
        claims = {
            v["name"]: v["persistentVolumeClaim"]["claimName"]
            for v in pod["spec"].get("volumes", [])
        }
        assert {mount["name"] for mount in container(pod).get("volumeMounts", [])} == claims.keys()
        for claim in claims.values():
            modes = objects["PersistentVolumeClaim", claim]["spec"]["accessModes"]
            assert "ReadWriteMany" in modes or pod["metadata"]["labels"]["app"] != "ray"
    paths = {
        k: [m["mountPath"] for m in container(p).get("volumeMounts", [])] for k, p in pods.items()
    }
    assert paths["head"] == paths["worker"]
    assert variables(pods["head"])["RECBANDIT_HOME"] in paths["head"]
    assert f"--artifacts-destination={paths['mlflow'][0]}" in container(pods["mlflow"])["args"]
    assert variables(pods["postgres"])["PGDATA"].startswith(paths["postgres"][0])


def test_the_shared_volumes_are_given_to_the_pods_user(objects, pods):
    job, head = objects["Job", "volume-owner"]["spec"]["template"], pods["head"]
    user, mounts = head["spec"]["securityContext"]["runAsUser"], container(head)["volumeMounts"]
    assert container(job)["command"] == [
        "chown",
        f"{user}:{user}",
        *(m["mountPath"] for m in mounts),
    ]
    assert (job["spec"]["volumes"], container(job)["volumeMounts"]) == (
        head["spec"]["volumes"],
        mounts,
    )
    assert container(job)["image"] == container(head)["image"]


def test_a_head_has_nowhere_to_post_its_report(pods):
    from ray._common.usage import usage_lib

    address = variables(pods["head"])["RAY_USAGE_STATS_REPORT_URL"]
    assert f"RAY_USAGE_STATS_REPORT_URL={address}" in DOCKERFILE
    assert usage_lib._usage_stats_report_url() == address == "http://127.0.0.1:9"


def test_it_is_closed_bounded_and_runnable(objects, pods, rendered):
    cluster, job = objects["RayCluster", "recbandit"]["spec"], objects["RayJob", "sweep"]["spec"]
    assert not re.search(
        "NodePort|LoadBalancer|hostPort|hostNetwork|kind: (Ingress|Secret)", rendered
    )
    assert "secretKeyRef" in variables(pods["postgres"])["POSTGRES_PASSWORD"]
    assert (cluster["authOptions"], cluster["enableInTreeAutoscaling"]) == ({"mode": "token"}, True)
    (group,) = cluster["workerGroupSpecs"]
    assert group["minReplicas"] <= group["replicas"] < group["maxReplicas"]
    for pod in pods.values():
        assert pod["spec"]["securityContext"]["runAsNonRoot"]
        assert container(pod)["resources"]["limits"].keys() == {"cpu", "memory"}
    assert (job["submissionMode"], job["clusterSelector"]) == (
        "K8sJobMode",
        {"ray.io/cluster": "recbandit"},
    )
    assert (
        "trials"
        in cli(*job["entrypoint"].removeprefix("python -m recbandit").split(), "--dry-run").stdout
    )


def test_a_real_api_server_accepts_them(rendered):
    if "RECBANDIT_TEST_KUBERAY" not in os.environ:
        pytest.skip("RECBANDIT_TEST_KUBERAY does not name a folder of KubeRay's gzipped schemas")
    token, port = secrets.token_hex(), free_port()
    client, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    write({"tokens.csv": f"{token},admin,admin,system:masters\n"})
    subprocess.run(["openssl", "genrsa", "-out", "accounts.key", "2048"], check=True)
    etcd = ["etcd", f"--listen-client-urls={client}", f"--advertise-client-urls={client}"]
    etcd += [f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
    etcd += [f"--initial-cluster=default={peer}"]
    server = [
        "kube-apiserver",
        f"--etcd-servers={client}",
        f"--secure-port={port}",
        "--cert-dir=certs",
    ]
    server += [
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        "--token-auth-file=tokens.csv",
    ]
    server += ["--endpoint-reconciler-type=none", "--service-account-issuer=https://127.0.0.1"]
    server += [f"--service-account-{kind}-file=accounts.key" for kind in ("key", "signing-key")]

    def kubectl(*arguments, text=None):
        login = [
            f"--server=https://127.0.0.1:{port}",
            f"--token={token}",
            "--insecure-skip-tls-verify",
        ]
        return subprocess.run(
            ["kubectl", *login, *arguments], input=text, capture_output=True, text=True
        )

    with (
        serving(etcd, lambda: answers(f"{client}/health")),
        serving(server, lambda: kubectl("get", "--raw=/readyz").returncode == 0),
    ):
        for schema in Path(os.environ["RECBANDIT_TEST_KUBERAY"]).glob("*.yaml.gz"):
            kubectl(
                "apply", "--server-side", "-f-", text=gzip.decompress(schema.read_bytes()).decode()
            )
        wait_for(lambda: kubectl("get", "rayclusters,rayjobs").returncode == 0, 20)
        applied = kubectl("apply", "--validate=strict", "-f-", text=rendered)
        assert (applied.returncode, applied.stderr) == (0, "")
        assert "rayjob.ray.io/sweep created" in applied.stdout
        misspelt = kubectl(
            "apply", "--dry-run=server", "-f-", text=rendered.replace("maxReplicas", "most")
        )
        assert "unknown field" in misspelt.stderr


@pytest.fixture
def postgres(pods):
    """libpq's variables for a server with the manifest's user and database."""
    declared, port, password = variables(pods["postgres"]), str(free_port()), secrets.token_hex()
    programs = Path(shutil.which("initdb")).resolve().parent
    user = {"user": "nobody"} if os.geteuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        write({"password": password}, folder).chmod(0o777)
        create = [
            programs / "initdb",
            "-D",
            "data",
            "-U",
            declared["POSTGRES_USER"],
            "--pwfile=password",
        ]
        subprocess.run([*create, "--auth=scram-sha-256"], check=True, cwd=folder, **user)
        settings = {"PGHOST": "127.0.0.1", "PGPORT": port, "PGPASSWORD": password}
        create = [programs / "createdb", "-U", declared["POSTGRES_USER"], declared["POSTGRES_DB"]]
        serve = [programs / "postgres", "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", folder]

        def has_database():
            return subprocess.run(create, env=os.environ | settings).returncode == 0

        with serving(serve, has_database, cwd=folder, **user):
            yield settings


def test_mlflow_runs_on_postgresql_and_answers_to_its_service_name(
    pods, postgres, project, monkeypatch
):
    declared, port = container(pods["mlflow"]), free_port()
    url = f"http://127.0.0.1:{port}"
    # A repeated option overrides the earlier one. Only these three belong to a pod.
    local = [
        "--host=127.0.0.1",
        f"--port={port}",
        f"--artifacts-destination={Path.cwd()}/artifacts",
    ]
    command = [sys.executable, "-m", *declared["command"], *declared["args"], *local]
    with serving(command, lambda: answers(f"{url}/health"), variables(pods["mlflow"]) | postgres):
        api = f"{url}/api/2.0/mlflow/experiments/get?experiment_id=0"
        assert answers(
            api, Host=variables(pods["head"])["MLFLOW_TRACKING_URI"].removeprefix("http://")
        )
        assert answers(api, Host="localhost:5000")
        assert not answers(api, Host="elsewhere:5000")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", url)
        cli("report", project / "unbroken")
        assert len(tracked("spec", url)[2]) == 15
        assert list(Path("artifacts").rglob("report.html"))
