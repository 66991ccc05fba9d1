"""The frameworks. The first whose pattern fits is taken, so a plain list comes last."""

from ackcheck.adapters.redis.layers import BASE64, DATA, JSON, PROTOBUF, TEXT, ZLIB
from ackcheck.adapters.redis.profile import Envelope, Place, Profile, Stands
from ackcheck.harness.model.traits import CELERY_REMEDIES, Remedies

WAITING, LATER, HELD, DEAD = Stands
_PRIORITY = r"(?P<waiting>{p}(?P<q>\S+?)(?:(?:\x06\x16|:)\d)?)"

CELERY = Profile(
    "celery",
    "Celery",
    sign=r"^SADD (?P<p>\S*)_kombu\.binding\.",
    polls=rf"^BRPOP {_PRIORITY}$",
    enqueues=rf'^[LR]PUSH {_PRIORITY} \S*"delivery_tag"',
    answers=r"^(?:HDEL {p}unacked|ZREM {p}unacked_index) {id}$",
    places=(Place(WAITING, "{p}{q}"), Place(HELD, "{p}unacked")),
    own=r"{p}(unacked_index|unacked_mutex|_kombu\..*|.*\.pidbox(\x06\x16\d|:\d)?)",
    results=r".*(celery-task(set)?-meta-|chord-unlock-).*",
    lease=r"^Z(?:REVRANGEBYSCORE|RANGE) {p}unacked_index (?P<since>[\d.]+) ",
    envelope=Envelope(
        id=(JSON, "properties", "delivery_tag"),
        lasting_id=(JSON, "headers", "id"),
        task=(JSON, "headers", "task"),
        args=(JSON, "body", BASE64, DATA, 0),
        kwargs=(JSON, "body", BASE64, DATA, 1),
    ),
    send=("LPUSH {p}{q} {job}",),
    remedies=CELERY_REMEDIES,
    window="This is Celery's own window, not your code's, and no setting closes it: on Redis it "
    "pops a task, and only then records it as unacked.",
)

BULLMQ = Profile(
    "bullmq",
    "BullMQ",
    sign=r" (?P<p>\S+):[^:\s]+:meta\b",
    polls=r"^(?:BZPOPMIN|SCRIPT \S+:wait \S+:active .*) {p}:(?P<q>[^:\s]+):marker\b(?!.*:stalled)",
    enqueues=r"^SCRIPT (?:\S+ )*?{p}:(?P<q>[^:\s]+):id ",
    answers=r"^SCRIPT (?=.*:active )(?=.*:(?:wait|delayed|waiting-children) ).* {id} ",
    places=(
        *(Place(WAITING, f"{{p}}:{{q}}:{key}") for key in ("wait", "prioritized", "paused")),
        Place(LATER, "{p}:{q}:delayed", per_second=1000 * 4096),
        Place(LATER, "{p}:{q}:waiting-children"),
        Place(HELD, "{p}:{q}:active"),
        Place(DEAD, "{p}:{q}:failed"),
    ),
    own=r"{p}:{q}:.*|{p}:[^:]+:meta|bull:.*",
    lock="{p}:{q}:{id}:lock",
    stored=("HGETALL {p}:{q}:{id}",),
    envelope=Envelope(task=("name", TEXT), payload=("data", JSON), unique=("deid",)),
    made_up=r"\d+",
    taken=("{p}:{q}:{id}",),
    counter="{p}:{q}:id",
    recurring="repeat:.*",
    send=("HSET {p}:{q}:{id} {fields}", "LPUSH {p}:{q}:wait {id}", "ZADD {p}:{q}:marker 0 0"),
    remedies=Remedies(
        killed="BullMQ fails a job that stalls twice, whatever its attempts: raise the worker's "
        "maxStalledCount.",
        failed="BullMQ retries no exception: add the job with attempts and a backoff.",
    ),
)

SIDEKIQ = Profile(
    "sidekiq",
    "Sidekiq",
    polls=r"^BRPOP queue:(?P<q>\S+)$",
    enqueues=r'^(?:[LR]PUSH queue:\S+|ZADD schedule \S+) (?=\S*"jid":)\S*"queue":"(?P<q>[^"]+)"',
    answers="",
    places=(
        Place(WAITING, "queue:{q}"),
        Place(LATER, "retry", per_second=1),
        Place(LATER, "schedule", per_second=1),
        Place(DEAD, "dead"),
    ),
    own=r"queues|processes|process_cleanup|stat:(processed|failed)(:.*)?|[jh]\|.*|it-[0-9a-f]{24}"
    r"|[^:]+:\d+:[0-9a-f]{12}(:work|:workers|-signals)?|[A-Z]\w*(::\w+)*-\d\d?-\d\d?:\d\d?",
    envelope=Envelope(
        id=(JSON, "jid"), queue=(JSON, "queue"), task=(JSON, "class"), args=(JSON, "args")
    ),
    send=("SADD queues {q}", "LPUSH queue:{q} {job}"),
    remedies=Remedies(
        killed="This is Sidekiq's own window, not your code's: a job that runs is nowhere in "
        "Redis. No setting of the free edition closes it; Sidekiq Pro's super_fetch does.",
        failed="Sidekiq gives a job up when its retries are used: raise its retry option.",
    ),
)

RQ = Profile(
    "rq",
    "RQ",
    polls=r"^B?L(?:MOVE|POP) rq:queue:(?P<q>\S+)",
    enqueues=r"^(?:[LR]PUSH rq:queue|ZADD rq:scheduled|ZADD rq:deferred):(?P<q>\S+)",
    answers=r"^ZREM rq:wip:\S+ {id}\b",
    places=(
        Place(WAITING, "rq:queue:{q}"),
        Place(LATER, "rq:scheduled:{q}", per_second=1),
        Place(LATER, "rq:deferred:{q}"),
        Place(HELD, "rq:queue:{q}:intermediate"),
        Place(HELD, "rq:wip:{q}", per_second=1),
        Place(DEAD, "rq:failed:{q}"),
    ),
    own="rq:.*",
    member="(.*?)(?::[0-9a-f]{32})?",
    stored=("HGETALL rq:job:{id}",),
    envelope=Envelope(
        task=("data", ZLIB, DATA, 0), args=("data", ZLIB, DATA, 2), kwargs=("data", ZLIB, DATA, 3)
    ),
    send=(
        "HSET rq:job:{id} {fields} status queued",
        "SADD rq:queues rq:queue:{q}",
        "RPUSH rq:queue:{q} {id}",
    ),
    remedies=Remedies(
        killed="RQ fails the job of a dead worker: enqueue it with retry=Retry(max=...).",
        failed="RQ retries no exception: enqueue the job with retry=Retry(max=..., interval=...), "
        "and run the worker --with-scheduler.",
    ),
    window="This is RQ's own window, not your code's: a worker on several queues pops a job, and "
    "only then records it as started. Give each queue workers of its own.",
)

DRAMATIQ = Profile(
    "dramatiq",
    "Dramatiq",
    sign=r"^SCRIPT (?P<p>\S+) (?:fetch|enqueue) \d+ ",
    polls=r"^SCRIPT {p} fetch \d+ (?P<q>\S+)(?<!\.DQ) ",
    enqueues=r"^SCRIPT {p} enqueue \d+ (?P<q>\S+?)(?:\.DQ)? ",
    answers=r"^SCRIPT {p} (?:ack|nack|requeue) .* {id}\b",
    places=(
        Place(WAITING, "{p}:{q}"),
        Place(LATER, "{p}:{q}.DQ.msgs"),
        Place(HELD, "{p}:__acks__.*.{q}"),
        Place(DEAD, "{p}:{q}.XQ"),
    ),
    own=r"{p}|{p}:(__acks__\..*|__heartbeats__|{q}(\.DQ|\.XQ)?(\.msgs)?)",
    lease=r"^SCRIPT {p} fetch \d+ \S+ \S+ (?P<ms>\d+) ",
    polls_for_a_list=True,
    sweeps_by_chance=True,
    stored=("HGET {p}:{q}.msgs {id}", "HGET {p}:{q}.DQ.msgs {id}"),
    envelope=Envelope(
        id=(DATA, "options", "redis_message_id"),
        lasting_id=(DATA, "message_id"),
        task=(DATA, "actor_name"),
        args=(DATA, "args"),
        kwargs=(DATA, "kwargs"),
        due_ms=(DATA, "options", "eta"),
    ),
    send=("HSET {p}:{q}.msgs {id} {job}", "RPUSH {p}:{q} {id}"),
    remedies=Remedies(
        killed="Dramatiq brings back a dead worker's messages only on a share of its polls: raise "
        "the broker's maintenance_chance.",
        failed="Dramatiq gives a message up when its retries are used: raise max_retries.",
    ),
)

ARQ = Profile(
    "arq",
    "arq",
    polls=r"^ZRANGEBYSCORE (?P<q>\S+) -inf \d{13} LIMIT ",
    enqueues=r"^PSETEX arq:job:.*\nZADD (?P<q>\S+) ",
    answers=r"^(?:DEL .*|PEXPIRE )arq:in-progress:{id}(?!\S)",
    places=(Place(WAITING, "{q}", per_second=1000), Place(HELD, "arq:in-progress:{id}")),
    own="arq:.*|{q}:health-check",
    lock="arq:in-progress:{id}",
    polls_for_a_list=True,
    stored=("GET arq:job:{id}",),
    envelope=Envelope(task=(DATA, "f"), args=(DATA, "a"), kwargs=(DATA, "k")),
    taken=("arq:job:{id}", "arq:result:{id}"),
    recurring=r".*:\d{13}",
    send=("PSETEX arq:job:{id} 86400000 {job}", "ZADD {q} {now_ms} {id}"),
    remedies=Remedies(
        killed="arq gives a job up after max_tries: raise that.",
        failed="arq retries no exception: catch it and raise arq.Retry, with max_tries to spare.",
    ),
)

ASYNQ = Profile(
    "asynq",
    "asynq",
    polls=r"^SCRIPT asynq:\{(?P<q>\S+)\}:pending \S+:paused ",
    enqueues=r"^SCRIPT (?:\S+:unique:\S+ )?asynq:\{(?P<q>\S+)\}:t:\S+ \S+:(?:pending|scheduled) ",
    answers=r"^SCRIPT (?=.*:active )(?=.*:lease ).* {id}\b",
    places=(
        Place(WAITING, "asynq:{{q}}:pending"),
        Place(LATER, "asynq:{{q}}:retry", per_second=1),
        Place(LATER, "asynq:{{q}}:scheduled", per_second=1),
        Place(HELD, "asynq:{{q}}:active"),
        Place(DEAD, "asynq:{{q}}:archived"),
    ),
    own="asynq:.*",
    stored=("HGETALL asynq:{{q}}:t:{id}",),
    envelope=Envelope(
        id=("msg", PROTOBUF, 3, TEXT),
        task=("msg", PROTOBUF, 1, TEXT),
        payload=("msg", PROTOBUF, 2),
        unique=("msg", PROTOBUF, 10),
    ),
    taken=("asynq:{{q}}:t:{id}",),
    send=(
        "HSET asynq:{{q}}:t:{id} {fields} state pending",
        "SADD asynq:queues {q}",
        "LPUSH asynq:{{q}}:pending {id}",
    ),
    remedies=Remedies(
        killed="asynq counts a dead worker's task as a failed attempt: raise its MaxRetry.",
        failed="asynq archives a task when its retries are used: raise its MaxRetry.",
    ),
)

STREAM = Profile(
    "stream",
    "a stream with a consumer group",
    polls=r"^XREADGROUP (?P<q>\S+) (?P<group>\S+)",
    enqueues=r"^XADD (?P<q>\S+) ",
    answers=r"^(?:XACK|XACKDEL|SCRIPT) .* {id}(?!\S)",
    places=(Place(WAITING, "{q}"),),
    lease=r"^(?:X(?:AUTO)?CLAIM \S+ \S+ \S+|XPENDING \S+ \S+ (?i:IDLE)) (?P<ms>[1-9]\d*) ",
    stored=("XRANGE {q} {id} {id}",),
    send=("XADD {q} * {fields}",),
    remedies=Remedies(
        killed="An entry stays pending with its dead consumer until another claims it: have "
        "workers call XAUTOCLAIM, read without NOACK, and XACK only when the work is done.",
        failed="XACK an entry only when its work is done, and have workers call XAUTOCLAIM.",
    ),
)

LIST = Profile(
    "list",
    "a list",
    polls=r"^B?(?P<end>[LR])(?:POP|MOVE) (?P<q>\S+)(?: (?P<held>\S+))?$",
    enqueues=r"^[LR]PUSH (?P<q>\S+) ",
    answers=r"^(?:(?:LREM|SCRIPT) .* {id}(?!\S)|(?:DEL|UNLINK|LTRIM|[LR]POP|[LR]MOVE) )",
    places=(Place(WAITING, "{q}"),),
    send=("{other_end}PUSH {q} {job}",),
    remedies=Remedies(
        killed="Take a message with BLMOVE into a list of the worker's own, LREM it there when the "
        "work is done, and have workers put back what a dead one left.",
        failed="Put a message back on the list when its work fails.",
    ),
)

PROFILES = {
    profile.name: profile
    for profile in (CELERY, BULLMQ, SIDEKIQ, RQ, DRAMATIQ, ARQ, ASYNQ, STREAM, LIST)
}
