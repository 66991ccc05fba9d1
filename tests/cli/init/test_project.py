"""What `ackcheck init` takes from a project's files, and from a worker's bytes. No server runs."""

import shlex
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pamqp.commands import Basic, Queue

from ackcheck import load_config
from ackcheck._init.draft import Draft
from ackcheck._init.project import project_in
from ackcheck._init.protocols import protocol_of
from ackcheck._init.queues import Queues, queues_in
from ackcheck._init.toml import comment, line
from ackcheck._init.watch import Seen
from ackcheck.adapters.rabbitmq.wire import written
from ackcheck.adapters.redis.wire import encode
from ackcheck.harness.config.addresses import Endpoint

SAM = """
Globals: {Function: {Timeout: 20, Runtime: python3.13}}
Resources:
  Api:
    Type: AWS::Serverless::Function
    Properties: {Handler: api.handler, Events: {Get: {Type: Api}}}
  Orders:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      QueueName: paid.fifo
      VisibilityTimeout: 120
      RedrivePolicy: {deadLetterTargetArn: !GetAtt Dead.Arn, maxReceiveCount: 4}
  Pay:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: pay/
      Handler: app.lambda_handler
      Environment: {Variables: {TABLE: !Ref Paid}}
      Events:
        Queue:
          Type: SQS
          Properties:
            Queue: !GetAtt Orders.Arn
            BatchSize: 5
            FunctionResponseTypes: [ReportBatchItemFailures]
"""
SERVERLESS = """
provider: {name: aws, runtime: nodejs22.x}
functions:
  pay:
    handler: src/pay.handler
    events:
      - http: GET /
      - sqs:
          arn: {"Fn::GetAtt": [Orders, Arn]}
          batchSize: ${param:size}
          functionResponseType: ReportBatchItemFailures
resources: {Resources: {Orders: {Properties: {VisibilityTimeout: 36}}}}
"""
COMPOSE = """
x-env: &env
  DB_HOST: pg
  DB_USER: cache
  DB_PASSWORD: Correct-horse-7
services:
  pg: {image: "postgres:17", volumes: ["./sql/start.sql:/docker-entrypoint-initdb.d/1.sql"]}
  cache: {image: redis}
  web: {build: ., command: gunicorn app, environment: [ROLE=web]}
  jobs:
    build: .
    command: python -m shop --level ${LEVEL:-info}
    environment:
      <<: *env
      AMQP_URL: amqp://shop:${RABBIT_PASSWORD}@rabbit/live
"""
EXAMPLE = """
RABBIT_PASSWORD=battery-staple
STRIPE_KEY=sk_live_51Hx9Zq
AWS_SECRET_ACCESS_KEY=never-this
CRM_URL=https://api.crm.test/v2
REGION=
MAIL_HOST=smtp.shop.test
MAIL_PORT=587
"""


def project_with(folder, files, command=()):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return project_in(folder, command)


def drafted(project, kind, seen=None):
    draft = Draft(project, seen or Seen(), kind, project.scripts)
    (project.folder / "ackcheck.toml").write_text(draft.text)
    return draft, load_config(project.folder / "ackcheck.toml")


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (
            {"Procfile": "web: serve\nclock: tick\nworker: celery -A shop worker"},
            "celery -A shop worker",
        ),
        ({"Procfile": "jobs: work -c $N"}, "sh -c 'work -c $N'"),
        ({"compose.yaml": COMPOSE}, "python -m shop --level info"),
        ({"package.json": '{\n\t"scripts": {"worker:dev": "a", "worker": "b"}}'}, "npm run worker"),
        ({"serverless.yml": SERVERLESS}, "node_modules/.bin/aws-lambda-ric src/pay.handler"),
        ({"compose.yaml": "services: [", "package.json": "[]", "worker.py": "import pika"}, ""),
    ],
)
def test_a_command_is_proposed_from_how_the_project_is_run(tmp_path, files, command):
    assert shlex.join(project_with(tmp_path, files).command) == command


@pytest.mark.parametrize(
    ("file", "tool"),
    [
        ("manage.py", "manage.py migrate"),
        ("src/manage.py", "python src/manage.py migrate"),
        ("alembic.ini", "alembic upgrade"),
        ("prisma/migrations/1/migration.sql", "prisma migrate deploy"),
        ("migrations/alembic.ini", "flask db upgrade"),
        ("flyway.conf", "flyway migrate"),
        ("bin/rails", "rails db:migrate"),
    ],
)
def test_the_migration_command_is_the_tools_own(tmp_path, file, tool):
    assert tool in " ".join(project_with(tmp_path, {file: ""}).migration)


def test_variables_come_from_the_examples_with_no_secret(tmp_path):
    files = {"compose.yaml": COMPOSE, ".env.example": EXAMPLE, "sql/start.sql": ""}
    project = project_with(tmp_path, files | {".env": "REAL=1\nLEVEL=real"}, ["MODE=a=b", "work"])
    draft, config = drafted(project, "rabbitmq")
    env = config.consumer.env
    assert (config.consumer.command, env["MODE"]) == (("work",), "a=b")
    assert (env["AMQP_URL"], env["STRIPE_KEY"]) == (
        "amqp://shop:ackcheck@rabbit/live",
        "aa_aaaa_11aa1aa",
    )
    for hidden in ("horse", "battery", "never-this", "REAL", "ROLE"):
        assert hidden not in draft.text
    [store] = config.stores.values()
    assert (store.kind, store.address, str(store.setup)) == (
        "postgres",
        ("pg:5432",),
        "sql/start.sql",
    )
    assert '# host = "api.crm.test"' in draft.text
    assert '# address = "smtp.shop.test:587"' in draft.text
    assert "the values of REGION, which are left empty" in draft.unknown


def test_a_sam_template_gives_the_function_its_mapping_and_its_queue(tmp_path):
    _, config = drafted(project_with(tmp_path, {"template.yaml": SAM}), "sqs-fifo")
    broker, function = config.broker, config.consumer.lambda_
    assert (broker.queue, broker.lease, broker.max_attempts) == ("paid.fifo", 120, 4)
    assert (function.batch_size, function.report_batch_item_failures, function.timeout) == (
        5,
        True,
        20,
    )
    assert shlex.join(config.consumer.command) == "python -m awslambdaric app.lambda_handler"
    assert config.consumer.env == {"TABLE": "Paid", "PYTHONPATH": "pay"}


def test_celery_is_given_a_producer_that_has_its_app(tmp_path):
    project = project_with(tmp_path, {}, ["celery", "-A", "worker", "worker", "-c", "2"])
    queues = Queues("rabbitmq", ["mail"], framework="celery")
    _, config = drafted(project, "rabbitmq", Seen([("rabbitmq", Endpoint("mq", 5672))], {}, queues))
    assert "do celery -A worker call TASK --queue mail --args" in config.producer.command[-1]


@pytest.mark.parametrize(
    ("sql", "table"),
    [
        (
            b"update a set x = (select id from shop.jobs where b for update skip locked)",
            "shop.jobs",
        ),
        (b"SELECT * FROM procrastinate_fetch_job_v2($1)", "procrastinate_jobs"),
        (b"select 1 from orders\0select skip locked", None),
    ],
)
def test_a_table_is_a_queue_if_rows_are_claimed_from_it(sql, table):
    found = queues_in("postgres", [sql])
    assert (found and found.names[0]) == table


@pytest.mark.parametrize(
    ("commands", "queue", "sends"),
    [
        (
            ["SADD _kombu.binding.a b", "BRPOP 1f.reply.celery.pidbox 1", "BRPOP a celery 1"],
            "celery",
            "call TASK --queue celery",
        ),
        (["HSET bull:pay:meta a b", "BZPOPMIN bull:pay:marker 5"], "pay", 'Queue)("pay", {conn'),
        (["BRPOP queue:low queue:default 2"], "default", "JOB.perform_async"),
        (["BLPOP rq:queue:pay 405"], "pay", "rq enqueue --url redis://jobs:6380 --queue pay"),
        (["ZRANGEBYSCORE pay -inf 1700000000000 LIMIT 0 9"], "pay", 'Settings("jobs", 6380)'),
        (["XREADGROUP GROUP g me STREAMS pay >"], "pay", None),
        (["GET a", "BLPOP pay 0"], "pay", None),
    ],
)
def test_on_redis_the_messages_fit_the_framework(tmp_path, commands, queue, sends):
    connections = [encode(each.split()) for each in commands]
    queues = queues_in("redis", connections)
    assert queues_in("redis", connections[::-1]) == queues
    seen = Seen([("redis", Endpoint("jobs", 6380))], {}, queues)
    _, config = drafted(project_with(tmp_path, {}, ["work"]), "redis", seen)
    assert (config.broker.queue, config.broker.address) == (queue, ("jobs:6380",))
    assert sends in config.producer.command[-1] if sends else config.messages


def test_the_flags_of_a_passive_declare_mean_nothing():
    asks = Queue.Declare(queue="mail", passive=True, exclusive=True, auto_delete=True)
    sent = b"".join(written(1, each) for each in (asks, Basic.Consume(queue="mail")))
    assert queues_in("rabbitmq", [bytes(8) + sent]) == Queues("rabbitmq", ["mail"])


def test_redis_as_a_cache_is_no_queue():
    assert queues_in("redis", [encode(["GET", "a"]) + encode(["LPUSH", "log", "b"])]) is None


@given(
    st.sampled_from(["rabbitmq", "kafka", "sqs", "pubsub", "postgres", "redis"]),
    st.binary(max_size=60),
)
def test_noise_names_no_queue(protocol, data):
    assert queues_in(protocol, [data]) is None
    assert protocol_of(b"\xff" + data) is None


@given(st.text(min_size=1), st.text())
def test_a_projects_text_stays_text(name, text):
    assert tomllib.loads(f"{comment(text)}\n{line(name, [text], 'a note')}") == {name: [text]}


@pytest.mark.parametrize(
    ("url", "host", "address"),
    [("http://sr:8081", (), ("sr:8081",)), ("https://sr.shop.test", ("sr.shop.test",), ())],
)
def test_a_schema_registry_in_a_variable_is_no_provider(tmp_path, url, host, address):
    project = project_with(tmp_path, {".env.example": f"SCHEMA_REGISTRY_URL={url}"}, ["./worker"])
    draft, config = drafted(project, "kafka")
    [registry] = config.services.values()
    assert (registry.kind, registry.host, registry.address) == ("schema-registry", host, address)
    assert "If a job calls it" not in draft.text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("properties", "#x.schema.registry.url=http://old:1\nx.schema.registry.url=http://sr:8081"),
        ("yml", "properties:\n  schema.registry.url: ${REGISTRY:http://sr:8081}"),
        ("yaml", "schema:\r\n  registry:\r\n    url: 'http://sr:8081/'"),
    ],
)
def test_a_schema_registry_in_springs_settings(tmp_path, name, text):
    files = {f"src/main/resources/application.{name}": text}
    _, config = drafted(project_with(tmp_path, files, ["./worker"]), "kafka")
    assert [each.address for each in config.services.values()] == [("sr:8081",)]
