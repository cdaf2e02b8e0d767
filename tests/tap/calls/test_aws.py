"""boto3: S3 against a real MinIO. DynamoDB, SQS and Secrets Manager meet only a stub that speaks their JSON."""

import json

import pytest
from support.dependencies import Server, borrowed, calls, python_with_drivers
from support.servers import Minio

COMMON = """
import io, boto3, botocore.exceptions
WHERE = {"endpoint_url": os.environ["AWS_ENDPOINT"], "region_name": "us-east-1"}
"""
S3 = """
s3, bucket = boto3.client("s3", **WHERE), boto3.resource("s3", **WHERE).Bucket("incidents")
for n in events():
    out(s3.put_object(Bucket="incidents", Key=f"k/{n} é", Body=f"{time.time()}\\nend\\n")["ETag"])
    got = s3.get_object(Bucket="incidents", Key=f"k/{n} é")
    out(got["Body"].read(3), got["Body"].read(), got["LastModified"].isoformat(), got["ContentLength"])
    out(list(bucket.Object(f"k/{n} é").get()["Body"].iter_lines()))
    pages = s3.get_paginator("list_objects_v2").paginate(Bucket="incidents", PaginationConfig={"PageSize": 4})
    out([it["Key"] for page in pages for it in page["Contents"]])
    bucket.upload_fileobj(io.BytesIO(os.urandom(5)), "moved")
    bucket.download_fileobj("moved", file := io.BytesIO())
    out(file.getvalue())
    for wrong in ("missing", None):
        try:
            s3.get_object(Bucket="incidents", Key=wrong)
        except s3.exceptions.NoSuchKey as error:
            out(str(error), error.response["Error"]["Code"])
        except botocore.exceptions.ParamValidationError as error:
            out(str(error))
"""
OTHERS = """
import decimal
from boto3.dynamodb.conditions import Attr
table, sqs = boto3.resource("dynamodb", **WHERE).Table("stock"), boto3.client("sqs", **WHERE)
secret = json.loads(boto3.client("secretsmanager", **WHERE).get_secret_value(SecretId="db")["SecretString"])
for n in events():
    out(table.get_item(Key={"sku": n})["Item"], secret["host"])
    try:
        table.put_item(Item={"sku": n, "left": decimal.Decimal(6 // n)}, ConditionExpression=Attr("sku").not_exists())
    except table.meta.client.exceptions.ConditionalCheckFailedException as error:
        out(str(error))
    out(sqs.send_message(QueueUrl="https://queue.invalid/1/jobs", MessageBody=str(n))["MessageId"])
"""


class JsonServices(Server):
    def answer(self, request, path, body):
        number, operation = next(self._numbers), request.headers["X-Amz-Target"].partition(".")[2]
        if operation == "PutItem" and json.loads(body)["Item"]["sku"] == {"N": "2"}:
            request.reply(400, {"__type": "x#ConditionalCheckFailedException", "message": f"taken {number}"})
            return
        answers = {
            "GetItem": {"Item": {"left": {"N": f"{number}.5"}, "tags": {"SS": ["a"]}}},
            "SendMessage": {"MessageId": f"m{number}"},
            "GetSecretValue": {"SecretString": json.dumps({"host": "db.internal", "password": "stored-4f9a8b7c"})},
        }
        request.reply(200, answers.get(operation, {}))


@pytest.mark.parametrize("start", ["genesis", "snapshot"])
def test_s3_replays_without_a_server(lab, start):
    feed, window = (range(1, 13), 3) if start == "snapshot" else ([1, 2], 1000)
    recording = lab.record(COMMON + S3, feed, "--window", window, env=Minio(lab).env, python=python_with_drivers())
    assert recording.fixture.start == start
    report = recording.check(outputs=14)
    assert not report["blocked"] and not [it for it in report["omissions"] if it["kind"] in ("answer", "request")]
    writes = {call.operation: call.effect for call in calls(recording.fixture, "aws")}
    assert writes == {"s3.PutObject": True, "s3.GetObject": False, "s3.HeadObject": False, "s3.ListObjectsV2": False}
    assert not calls(recording.fixture, "http") and "test-password" not in repr(list(recording.fixture.all_records()))


def test_other_services_and_changed_builds(lab):
    env = {"AWS_ENDPOINT": JsonServices(lab).url, "AWS_ACCESS_KEY_ID": "tester", "AWS_SECRET_ACCESS_KEY": "made-up-key"}
    recording = lab.record(COMMON + OTHERS, [1, 2, 3, 0], boom=False, env=env, python=python_with_drivers())
    recording.check(outputs=8)
    assert "stored-4f9a8b7c" not in repr(list(recording.fixture.all_records()))
    fixed = recording.replay(recording.edited("6 // n", "6 // (n or 1)"))
    assert fixed.verdict.word == "fixed" and "dynamodb.PutItem stock" in borrowed(fixed)[0]
    other = recording.replay(recording.edited("str(n)", "str(-n)", "6 // n", "6 // (n or 1)")).as_json()
    assert (other["verdict"], other["difference"]["destination"]) == ("diverged", "aws sqs.SendMessage")
