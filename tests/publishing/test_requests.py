"""The requests that publishing sends to S3: their number, concurrency and permissions."""

import asyncio

import botocore.exceptions
import pytest
from aiobotocore.client import AioBaseClient

from nbdask.outputs.predictions import PREDICTIONS_OUTPUT
from nbdask.publishing import locks
from nbdask.publishing.output_directory import OutputDirectory
from nbdask.publishing.staging import open_staging_area
from tests.support.running import assert_exit_code, read_directory_tree, run_and_parse_json
from tests.support.sample_tables import CLEAN


class RequestLog(list):
    """The (operation, key, number of requests in flight) of each S3 request."""

    #: Requests for keys outside this prefix are denied.
    allowed_prefix = ""
    in_flight_count = 0


@pytest.fixture
def requests(monkeypatch):
    """Return a RequestLog that records every request of the S3 client."""
    make_api_call = AioBaseClient._make_api_call

    request_log = RequestLog()

    async def record_request(client, operation, parameters):
        key = (
            parameters.get("Key")
            or parameters.get("Prefix")
            or parameters.get("Delete", {"Objects": [{"Key": ""}]})["Objects"][0]["Key"]
        )
        if not key.startswith(request_log.allowed_prefix):
            error_response = {
                "Error": {"Code": "AccessDenied", "Message": "Access Denied"},
                "ResponseMetadata": {"HTTPStatusCode": 403},
            }
            raise botocore.exceptions.ClientError(error_response, operation)
        request_log.in_flight_count += 1
        request_log.append((operation, key, request_log.in_flight_count))
        try:
            await asyncio.sleep(0)
            return await make_api_call(client, operation, parameters)
        finally:
            request_log.in_flight_count -= 1

    monkeypatch.setattr(AioBaseClient, "_make_api_call", record_request)
    return request_log


def test_a_part_costs_four_requests_and_copies_are_concurrent(cli, bucket, requests, monkeypatch):
    # On a slow machine, lease renewals would add requests.
    monkeypatch.setattr(locks, "LEASE_SECONDS", 3600)
    cli.fit(path := cli.write("t.tsv", CLEAN))
    totals = []
    for block_size in (50, 100):
        command = (
            "predict",
            path,
            "--model",
            cli.model,
            "--out",
            f"{bucket}/{block_size}",
            "--block-size",
            block_size,
        )
        run_and_parse_json(*command)
        requests.clear()
        run_and_parse_json(*command, "--force")
        assert (
            max(
                in_flight_count
                for operation, _, in_flight_count in requests
                if operation == "CopyObject"
            )
            > 5
        )
        totals.append((len(requests), len(read_directory_tree(f"{bucket}/{block_size}"))))
    (request_count, part_count), (smaller_request_count, smaller_part_count) = totals
    # Each part needs an upload, a checkpoint, a backup copy and a copy into the output.
    assert request_count - smaller_request_count == 4 * (part_count - smaller_part_count)


@pytest.mark.parametrize("output", ["team/out", "team/dt=1", "team/dt=1/hour=2"])
def test_an_output_needs_no_permission_outside_its_prefix(cli, bucket, requests, output):
    requests.allowed_prefix = "team/"
    path = cli.write("t.tsv", CLEAN + "a bad row\n")
    model_options = ("--model", f"{bucket}/team/v=1", "--max-rejected", 1)
    run_and_parse_json("fit", path, *model_options)
    for command in (
        ("predict", "--out", f"{bucket}/{output}"),
        ("filter", "--out", f"{bucket}/{output}0", "--class", "ham"),
    ):
        skipped = [run_and_parse_json(*command, path, *model_options)["skipped"] for _ in range(2)]
        assert skipped == [False, True]
    assert "Fit one first" in assert_exit_code(
        3, "predict", path, "--model", f"{bucket}/team/v=2", "--out", cli.out
    )


def test_users_with_different_permissions_share_one_lock(cli, bucket, requests):
    cli.fit(path := cli.write("t.tsv", CLEAN))
    with open_staging_area(
        OutputDirectory.from_url(output := f"{bucket}/team/dt=1", PREDICTIONS_OUTPUT)
    ):
        requests.allowed_prefix = "team/"
        assert "lock" in assert_exit_code(
            75, "predict", path, "--model", cli.model, "--out", output
        )
        requests.allowed_prefix = ""
