"""Jobs on real `dask scheduler` and `dask worker` processes."""

import datetime
import ipaddress
import json
import shutil
import subprocess
import sys

import dask
import distributed
import fsspec
import psutil
import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support import sample_triples
from tests.support.oracles import tsv
from tests.support.running import (
    NBDASK,
    ROOT,
    CliRunner,
    assert_exit_code,
    find_free_port,
    is_listening,
    open_process_group,
    read_stored_counts,
    run_and_parse_json,
    start_dask_cluster,
    wait_until,
)
from tests.support.sample_tables import CLEAN, FORMS, ROWS


def fit_and_predict(cli, *arguments, labels=()):
    return cli.counts(*arguments, *labels), cli.predict(arguments[0], *labels)


@pytest.mark.parametrize("backend", ["processes", "cluster"])
@pytest.mark.parametrize("job", ["text", "knn", "triples"])
def test_every_scheduler_gives_the_threaded_result(request, cli, monkeypatch, backend, job):
    monkeypatch.chdir(cli.folder)
    cli.write("t.csv", FORMS["line breaks.csv"])
    cli.write("w.imat", sample_triples.FORMS["shuffled"])
    cli.write("c.imat", sample_triples.LABELS)
    arguments_by_job = {
        "text": ["t.csv"],
        "knn": ["t.csv", "--classifier", "knn"],
        "triples": ["w.imat"],
    }
    arguments = arguments_by_job[job]
    labels = ("--labels", "c.imat") if job == "triples" else ()
    scheduler = request.getfixturevalue("cluster").address if backend == "cluster" else backend
    other_cli = CliRunner("other", "--scheduler", scheduler, "--block-size", 300)
    assert fit_and_predict(other_cli, *arguments, labels=labels) == fit_and_predict(
        cli, *arguments, labels=labels
    )


def test_validating_tuning_and_updating_work_on_a_cluster(cluster, cli, monkeypatch):
    monkeypatch.chdir(cli.folder)
    path = cli.write("t.tsv", CLEAN)
    update_path = cli.write("u.tsv", "new\tother words\n")
    results = []
    for options in (("--scheduler", cluster.address), ()):
        folds = run_and_parse_json("evaluate", path, "--folds", 3, *options)["metrics"]
        sweep = run_and_parse_json("sweep", path, "--test", path, "--min-df", "1,7", *options)[
            "sweep"
        ]
        tuning = cli.fit(path, "--tune", "--weighting", "counts", *options)["tuning"]
        run_and_parse_json("update", update_path, "--model", cli.model, *options)
        results.append((folds, sweep, tuning, read_stored_counts(cli.model)))
    assert results[0] == results[1]


def test_the_address_can_come_from_dasks_setting_and_bad_input_still_exits_3(cluster, cli):
    with distributed.Client(cluster.address, set_as_default=False) as client:
        with (
            distributed.get_task_stream(client) as stream,
            dask.config.set(scheduler_address=cluster.address),
        ):
            cli.fit(cli.write("t.tsv", CLEAN))
            assert "line 42" in cli.fit_fails(3, cli.write("bad.tsv", CLEAN + "ham\n"))
        assert any("count" in str(task["key"]) for task in stream.data)


def test_the_process_scheduler_opens_no_socket(cli):
    path = cli.write("t.tsv", tsv(ROWS * 200))
    options = ("--model", cli.model, "--scheduler", "processes", "--block-size", "2kB")
    with open_process_group(cli.folder) as processes:
        process = psutil.Process(processes.start(*NBDASK, "fit", path, *options).pid)
        wait_until(
            lambda: list(cli.folder.glob(".model.nbdask/new*")) and len(process.children()) > 1
        )
        connections = [
            connection
            for member in (process, *process.children())
            for connection in member.net_connections()
        ]
        assert processes.started[0].wait(120) == 0
    assert connections == []


def test_a_misconfigured_cluster_is_reported_before_any_work(cli, tmp_path_factory):
    path = cli.write("t.tsv", CLEAN)
    directory = tmp_path_factory.mktemp("cluster")
    with dask.config.set({"nbdask.wait": "1s"}):
        assert "No scheduler" in cli.fit_fails(
            75, path, "--scheduler", f"tcp://127.0.0.1:{find_free_port()}"
        )
    with start_dask_cluster(directory, workers=0) as processes:
        arguments = (path, "--scheduler", processes.address)
        with dask.config.set({"nbdask.wait": "1s"}):
            assert "has no workers" in cli.fit_fails(75, *arguments)
        processes.start_worker()
        with distributed.Client(processes.address, set_as_default=False) as client:
            client.wait_for_workers(1, 60)
            # The memory file system is private to each process, like an unshared disk.
            fsspec.filesystem("memory").pipe_file("/cluster/t.tsv", CLEAN.encode())
            assert "cannot see the output" in assert_exit_code(
                75, "fit", *arguments, "--model", "memory://other/model"
            )
            assert "cannot see the input" in cli.fit_fails(
                75, "memory://cluster/t.tsv", *arguments[1:]
            )
            client.run(lambda: setattr(__import__("nbdask"), "__version__", "0.0.1"))
            assert "has nbdask 0.0.1" in cli.fit_fails(2, *arguments)


def has_finished_a_partition(client):
    def check_tasks(dask_scheduler):
        task_names = (
            task.prefix.name for task in dask_scheduler.tasks.values() if task.state == "memory"
        )
        return any(word in name for name in task_names for word in ("count", "predict", "vote"))

    return client.run_on_scheduler(check_tasks)


def test_a_killed_worker_changes_nothing_and_a_killed_scheduler_exits_75(cli, tmp_path_factory):
    path = cli.write(
        "t.tsv",
        tsv((label, f"{text} n{index % 97}") for index, (label, text) in enumerate(ROWS * 100)),
    )
    other_cli = CliRunner(tmp_path_factory.mktemp("other"))
    with (
        start_dask_cluster(other_cli.folder) as processes,
        distributed.Client(processes.address, set_as_default=False) as client,
    ):
        options = (
            "--model",
            other_cli.model,
            "--scheduler",
            processes.address,
            "--block-size",
            "1kB",
            "--force",
        )

        def run_and_kill(target_process, *command, env=None):
            client.wait_for_workers(2, 60)
            process = processes.start(*NBDASK, *command, path, *options, "--workers", 2, env=env)
            wait_until(lambda: has_finished_a_partition(client))
            target_process.kill()
            return process.wait(120)

        worker = processes.started[2]
        for classifier in ("multinomial", "knn"):
            cli.fit(path, "--classifier", classifier)
            if classifier == "knn":
                other_cli.fit(path, "--classifier", classifier)
            else:
                assert run_and_kill(worker, "fit") == 0
                assert read_stored_counts(other_cli.model) == read_stored_counts(cli.model)
                worker = processes.start_worker()
            assert run_and_kill(worker, "predict", "--out", other_cli.out) == 0
            assert other_cli.rows() == cli.predict(path)
            worker = processes.start_worker()
        assert (
            run_and_kill(
                processes.started[0],
                "predict",
                "--out",
                other_cli.out,
                env={"DASK_NBDASK__WAIT": "3s"},
            )
            == 75
        )
        assert other_cli.rows() == cli.rows()


def write_self_signed_certificate(path):
    key = ec.generate_private_key(ec.SECP256R1())
    now = datetime.datetime.now(datetime.UTC)
    name = x509.Name.from_rfc4514_string("CN=localhost")
    day = datetime.timedelta(1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    address = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    certificate = builder.add_extension(address, False).sign(key, hashes.SHA256())
    pem = serialization.Encoding.PEM
    private_key = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    path.write_bytes(private_key + certificate.public_bytes(pem))
    return str(path)


def test_tls_follows_dasks_own_settings(cli, tmp_path_factory):
    directory = tmp_path_factory.mktemp("tls")
    pem = write_self_signed_certificate(directory / "cluster.pem")
    prefix = "DASK_DISTRIBUTED__COMM__"
    env = {f"{prefix}TLS__{role}__CERT": pem for role in ("SCHEDULER", "WORKER", "CLIENT")}
    env |= {f"{prefix}TLS__CA_FILE": pem, f"{prefix}REQUIRE_ENCRYPTION": "True"}
    with start_dask_cluster(directory, 1, "tls", env) as processes:
        command = (*NBDASK, "fit", cli.write("t.tsv", CLEAN), "--model", cli.model)
        address = {"DASK_SCHEDULER_ADDRESS": processes.address}
        assert processes.start(*command, env=address | {"DASK_NBDASK__WAIT": "2s"}).wait(60) in (
            2,
            75,
        )
        assert processes.start(*command, env=env | address).wait(120) == 0


COMPOSE = ROOT / "docker-compose.yml"


def test_the_compose_file_is_valid_and_publishes_only_the_dashboard_on_loopback():
    if not shutil.which("docker-compose"):
        pytest.skip("needs docker-compose on the PATH")
    config_json = subprocess.check_output(
        ["docker-compose", "-f", COMPOSE, "--profile", "job", "config", "--format", "json"]
    )
    services_by_name = json.loads(config_json)["services"]
    services = services_by_name.values()
    assert [name for name, service in services_by_name.items() if service.get("profiles")] == [
        "job"
    ]
    assert (
        services_by_name["scheduler"]["restart"]
        == services_by_name["worker"]["restart"]
        == "unless-stopped"
    )
    assert int(services_by_name["worker"]["deploy"]["resources"]["limits"]["memory"]) > 4 << 30
    for service in services:
        assert service["environment"]["NUMBA_CACHE_DIR"] in [
            volume["target"] for volume in service["volumes"]
        ]
    ports = [
        (port["host_ip"], port["target"])
        for service in services
        for port in service.get("ports", [])
    ]
    assert ports == [("127.0.0.1", 8787)]
    assert {service["user"] for service in services} == {"nbdask"}


def test_the_compose_files_own_commands_run_the_demo(tmp_path):
    ports = {port: str(find_free_port()) for port in ("8786", "8787", "8790")}
    substitutions = {
        "0.0.0.0": "127.0.0.1",
        "//scheduler": "//127.0.0.1",
        "/data": str(tmp_path),
        **ports,
    }

    def localize_command(command):
        words = [word for word in command if word != "CMD"]
        for original, replacement in substitutions.items():
            words = [word.replace(original, replacement) for word in words]
        if "--host" in words:
            words[words.index("--host") + 1] = "127.0.0.1"
        return [sys.executable, *([] if words[0] == "python" else ["-m", words[0]]), *words[1:]]

    services = yaml.safe_load(COMPOSE.read_text())["services"]
    with open_process_group(tmp_path) as processes:
        for name, port in (("scheduler", "8787"), ("worker", "8790")):
            processes.start(*localize_command(services[name]["command"]))
            wait_until(lambda port=port: is_listening(int(ports[port])))
            check = localize_command(services[name]["healthcheck"]["test"])
            wait_until(lambda check=check: processes.start(*check).wait() == 0)
        assert processes.start(*localize_command(services["job"]["command"])).wait(120) == 0
    assert run_and_parse_json("inspect", tmp_path / "demo" / "predictions")["documents"] == 60
