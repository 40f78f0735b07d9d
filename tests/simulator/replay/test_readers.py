import gzip
import json
from datetime import datetime

import pytest

from wattnap.errors import BadInputError
from wattnap_sim.replay.traces import source
from wattnap_sim.replay.traces.readers import read_trace
from wattnap_sim.replay.traces.source import TraceFile
from wattnap_sim.replay.traces.trace import Job

GIB = 2**30
NOON = datetime.fromisoformat("2026-03-25T12:00:00Z").timestamp()

SWF = """\
; Version: 2.2
; UnixStartTime: 1000000000
; TimeZone: 3600
; TimeZoneString: US/Pacific
; MaxNodes: 4 (batch partition)
; MaxProcs: 32
 1   0 10 100  8 -1 -1  4 600 -1 1  7 -1 -1 1 -1 -1 -1
 2  50 -1 200 -1 -1 -1 16  -1 -1 1 -1 -1 -1 1 -1 -1 -1
 3  60  0   0  8 -1 -1  8  -1 -1 5  7 -1 -1 1 -1 -1 -1
 4  70  0  10 -1 -1 -1 -1  -1 -1 5  7 -1 -1 1 -1 -1 -1
"""
CSV = """\
submit,start,duration,cpus,memory,gpus,pods,user,time_limit
2026-03-25T12:00:00Z,2026-03-25T12:01:00Z,3600,2.5,4Gi,1,1,zoë,2h
2026-03-25T12:30:00Z,2026-03-25T12:30:00Z,01:30:00,64,,,,bob,
2026-03-25T12:40:00Z,,,8,,,,bob,
"""
SACCT = """\
JobID|JobName|User|Submit|Start|End|Elapsed|Timelimit|AllocTRES
1|a "name|ann|2026-03-25T13:00:00|2026-03-25T13:01:00|Unknown|1-00:00:05|2-00:00:00|\
cpu=64,gres/gpu:a100=4,gres/gpu=4,mem=1.5G,node=2
1.batch|batch||2026-03-25T13:01:00|2026-03-25T13:01:00|Unknown|1-00:00:05||cpu=32,node=1
2_[1-9]|x|bob|2026-03-25T13:00:00|Unknown|Unknown|00:00:00|UNLIMITED|
3_1|x|bob|2026-03-25T13:05:00|2026-03-25T13:05:00|2026-03-25T13:07:00|02:00|UNLIMITED|cpu=1,node=1
"""
PODS = """\
name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time,scheduled_time
a,6000,1024,1,460,T4|A10,10,500,20
b,8000,2048,2,1000,,30,90,
"""
LINES = [
    {"format": "wattnap-recording", "version": 1},
    {"event": "node", "time": 100, "name": "n", "allocatable": {"cpu": 8000}, "novelty": 1},
    {"event": "daemon", "time": 100, "node": "n", "owner": "agent", "requests": {"cpu": 500}},
    {"event": "queued", "time": 105, "uid": "job", "requestedSeconds": 60},
    {"event": "arrived", "time": 110, "uid": "a", "namespace": "x", "requests": {}, "owner": "job"},
    {"event": "started", "time": 150, "uid": "a"},
    {"event": "tick", "time": 200},
]
RECORDING = "".join(json.dumps(line) + "\n" for line in LINES)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "log"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_trace(TraceFile(path, **options))

    return read


def test_swf_gives_real_times_the_named_zone_and_the_machine(read):
    trace = read(SWF)
    assert trace.jobs == [
        Job(1e9, 1e9 + 10, 100, 8000, "7", 600),
        Job(1e9 + 50, 1e9 + 50, 200, 16000),
    ]
    assert trace.skipped == {"no run time": 1, "no size": 1}
    assert (trace.time_zone, trace.nodes, trace.cpus) == ("US/Pacific", 4, 32)
    assert read(SWF.replace("US/Pacific", "")).time_zone == "Etc/GMT-1"


def test_a_csv_gives_every_column_its_meaning(read):
    trace = read(CSV)
    assert trace.jobs == [
        Job(NOON, NOON + 60, 3600, 2500, "zoë", 7200, 4 * GIB, 1000, 1),
        Job(NOON + 1800, NOON + 1800, 5400, 64000, "bob"),
    ]
    assert trace.skipped == {"never started": 1}


def test_sacct_is_read_in_the_given_zone_without_its_steps(read):
    trace = read(SACCT, time_zone="Europe/Paris")
    assert trace.jobs == [
        Job(NOON, NOON + 60, 86405, 64000, "ann", 172800, int(1.5 * GIB), 4000, 2),
        Job(NOON + 300, NOON + 300, 120, 1000, "bob", pods=1),
    ]
    assert trace.skipped == {"job step": 1, "never started": 1}


def test_sacct_in_aligned_columns_with_memory_for_each_cpu(read):
    text = (
        "JobID      User               Start    Elapsed NCPUS ReqMem \n"
        "----- --------- ------------------- ---------- ----- ------ \n"
        "7               2026-03-25T12:00:00   00:01:00     4    2Gc \n"
    )
    assert read(text).jobs == [Job(NOON, NOON, 60, 4000, memory_bytes=8 * GIB)]


def test_alibabas_pods_come_with_the_node_list_beside_them(read, tmp_path):
    nodes = "sn,cpu_milli,memory_mib,gpu,model\nsmall,32000,1024,0,\nlarge,96000,2048,8,T4\n"
    (tmp_path / "openb_node_list_all_node.csv").write_text(nodes)
    trace = read(PODS)
    (pod,) = trace.jobs
    assert (pod.submit, pod.start, pod.run_seconds, pod.gpu_milli) == (10, 20, 480, 460)
    assert pod.affinity[0][0][0].values == ("A10", "T4")
    assert trace.machines[1].allocatable == {"cpu": 96000, "memory": 2 * GIB, "gpu": 8000}


def test_a_recorded_pod_arrives_when_it_wanted_a_node_and_runs_to_the_end(read):
    trace = read(RECORDING)
    assert trace.jobs == [Job(105, 110, 50, 1, "x", 60, pods=1)]
    assert (trace.observed, trace.machines[0].allocatable) == ((100, 200), {"cpu": 7500})


def test_a_recording_survives_a_torn_last_line(read):
    trace = read(RECORDING + '{"event":"finished","ti')
    assert trace.jobs == read(RECORDING).jobs
    assert "Line 8" in trace.notes[0]


@pytest.mark.parametrize("text", [SWF, CSV, SACCT, PODS, RECORDING], ids=lambda text: text[:6])
def test_line_ends_encodings_and_gzip_change_nothing(read, text):
    for saved in (
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.replace("\n", "\r").encode(),
        text.encode("utf-16"),
        gzip.compress(text.encode()),
        ("\n" + text.replace("\n", "\n\n")).rstrip().encode(),
    ):
        assert read(saved).jobs == read(text).jobs


@pytest.mark.parametrize(
    "saved",
    [
        "Jobs of March\n\n" + CSV + ",,,,,,,,\nTotal,,9000,74.5,,,,,\nEnd of report\n",
        CSV.replace(",", ";").replace("2.5", "2,5"),
        CSV.replace(",", "\t"),
        CSV.replace(",", " , "),
        CSV.replace("\n", ",,\n"),
        CSV.replace("time_limit", '"Time Limit"').replace("cpus", "CPUs"),
        CSV.replace("2026-03-25T", "25/03/2026 "),
        CSV.replace("2026-03-25T", "3/25/26 "),
        CSV.replace("2026-03-25T", "25.03.2026 "),
        CSV.replace("2026-03-25T", "25 Mar 2026 "),
        CSV.replace("T12", " 13").replace("Z,", "+01:00,"),
        CSV.replace("2026-03-25T12:00:00Z", f"{NOON:.0f}"),
        CSV.replace("2026-03-25T12:00:00Z", f"{NOON:.0f}000"),
        CSV.replace("2.5", "2500m").replace("3600", "1h"),
    ],
    ids=range(14),
)
def test_a_csv_as_people_save_it_gives_the_same_jobs(read, saved):
    assert read(saved).jobs == read(CSV).jobs


def test_a_date_with_two_meanings_needs_a_flag(read):
    text = "submit,duration,cpus\n01/02/2026 00:00,1,1\n"
    with pytest.raises(BadInputError, match=r"log:2: submit: .*--day-first"):
        read(text)
    days = (
        read(text, day_first=True).jobs[0].start - read(text, day_first=False).jobs[0].start
    ) / 86400
    assert days == 30


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("dear diary\n", "no known format"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "no known format"),
        (gzip.compress(SWF.encode())[:-20], "gzip data is cut"),
        (SWF + "5 80 0 10", "log:11: has 4 fields"),
        (SWF.replace(" 200 ", " nan "), "log:8: field 4 is 'nan'"),
        ("; MaxProcs: 4\n", "no job to replay"),
        (CSV.replace("cpus", "size"), "log:1: .* no column named cpus"),
        (
            CSV.replace("3600", '"3,600"'),
            "log:2: duration: '3,600' may be thousands .* --decimal-mark",
        ),
        (CSV.replace("01:30:00", "01:30"), "log:3: .* hours or minutes"),
        (CSV.replace("4Gi", "4"), "log:2: memory: '4' needs a unit"),
        (CSV.replace("64", "-64"), "log:3: cpus: '-64' is negative"),
        (CSV.replace("2026-03-25T12:30:00Z", "12:30"), "log:3: .* lacks the year"),
        (CSV.replace("2026-03-25T12:30:00Z", "1800"), "log:3: .* mixes dates"),
        (CSV.replace("zoë", '"zoë'), "is not CSV"),
        (SACCT.replace("JobName", "Group").replace("|x|", "|x|y|"), "log:4: has 10 fields"),
        ("JobID|Elapsed|AllocCPUS\n", "no column Start; save sacct"),
        (RECORDING.replace('"version": 1', '"version": 2'), "log:1: is of version 2"),
        (RECORDING.replace('"daemon",', '"daemon"'), "log:3: is not a line of a recording"),
        ("submit,duration,cpus\n46083.5,60,1\n", "spreadsheet's day numbers"),
        ("x" * 2_000_000, "log:1: is longer than"),
    ],
    ids=range(21),
)
def test_a_broken_file_is_refused_with_its_line_and_the_cause(read, content, message):
    with pytest.raises(BadInputError, match=message):
        read(content)


def test_a_small_gzip_that_holds_too_much_is_refused(read, monkeypatch):
    monkeypatch.setattr(source, "MAX_LINES", 1000)
    with pytest.raises(BadInputError, match="more than 1,000 lines"):
        read(gzip.compress((SWF * 200).encode()))


def sacct(header, *rows):
    return "\n".join(
        [header, *(row.replace("@", "2026-03-25T12:00:00|01:00:00|8") for row in rows)]
    )


@pytest.mark.parametrize(
    ("content", "skipped"),
    [
        (
            sacct("User|JobName|Start|Elapsed|AllocCPUS", "a|x|@", "|batch|@", "|0|@", "b|x|@"),
            {"job step": 2},
        ),
        (
            sacct("JobID|User|Start|Elapsed|AllocCPUS", "77_1+|a|@", "77_1+||@", "77_1+|a|@"),
            {"job step": 1},
        ),
        (sacct("JobID|Start|Elapsed|AllocCPUS", "1.0|@", "2.0|@"), {}),
        (sacct("JobID|Start|Elapsed|AllocCPUS", "1.0|@", "1|@", "2|@", "2.0|@"), {"job step": 2}),
        (sacct("JobID|Start|Elapsed|AllocCPUS", "1|@", "2|@", "1|@"), {"repeated": 1}),
        (sacct("JobID|JobName|Start|Elapsed|AllocCPUS", "1|ls | wc | cat|@", "2|x|@"), {}),
        (sacct("job_id|submit|duration|ncpus", "1|@", "2|@"), {}),
    ],
    ids=range(7),
)
def test_each_job_counts_once_however_its_steps_and_ids_were_saved(read, content, skipped):
    trace = read(content)
    assert [(job.start, job.run_seconds, job.cpu_milli) for job in trace.jobs] == [
        (NOON, 3600, 8000)
    ] * 2
    assert trace.skipped == skipped


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            sacct("JobID|Start|Elapsed|AllocCPUS", "77_10|@", "77_1+|@"),
            r"log:3: the JobID '77_1\+' was cut",
        ),
        (sacct("JobName|Start|Elapsed|AllocCPUS", "x|@", "batch|@"), "log:3: there is no JobID"),
        (sacct("1|a|2026-03-25T12:00:00|01:00:00|8"), "has no header"),
        ("Submit|ReqCPUS|State\n2026-03-25T12:00:00|4|FAILED\n", "no column Start or Elapsed"),
        ('{"meta": {"slurm": {}}, "jobs": [{"job_id": 4}]}', "is sacct's JSON"),
    ],
    ids=range(5),
)
def test_sacct_output_that_cannot_be_read_is_answered_with_the_command(read, content, message):
    with pytest.raises(BadInputError, match=f"{message}.* save sacct --allusers"):
        read(content)


@pytest.mark.parametrize(
    "head",
    [
        "submit,duration (min),cpus,Memory (GB),num_gpus,queue",
        "submit,runtime_minutes,Cores,mem_gb,GPU count,queue",
        "submit,duration,cpus,memory,gpus,queue\n,min,,GB,,",
    ],
)
def test_units_in_titles_or_below_them_are_believed_and_other_columns_are_named(read, head):
    trace = read(f"{head}\n2026-03-25T12:00:00Z,90,2,200,4,long\n")
    assert trace.jobs == [Job(NOON, NOON, 5400, 2000, memory_bytes=200 * 10**9, gpu_milli=4000)]
    assert trace.notes == ["Ignored in log: the columns 'queue'."]


def test_the_zone_in_a_title_is_believed(read):
    text = "submit (UTC),duration,cpus\n2026-03-25 12:00,1,1\n"
    assert read(text, time_zone="Asia/Tokyo").jobs[0].start == NOON


def test_the_column_or_the_flag_says_what_a_comma_means(read):
    text = 'submit,duration,cpus\n0,"3,600",1\n'
    assert read(text + "5,0.5,1\n").jobs[0].run_seconds == 3600
    assert read(text, decimal_mark="Comma").jobs[0].run_seconds == 3.6


def test_the_pods_of_a_service_become_replicas_that_may_move(read):
    jobs = read("submit,duration,cpus,pods,service\n0,60,3,2,web\n0,60,3,2,\n").jobs
    assert [(job.cpu_milli, job.service and job.service.owner) for job in jobs] == [
        (1500, "web"),
        (1500, "web"),
        (3000, None),
    ]
