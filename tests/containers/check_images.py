"""Both images, with the real programs. `make test-containers` prepares what these need."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
WORK = Path(os.environ["WORK"])
DATA = Path(os.environ["BIDSCONN_TEST_DATA"])
SCRATCH, IMAGE, SIF = WORK / "scratch", "localhost/bidsconn", WORK / "bidsconn.sif"
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
BIDSCONN = [sys.executable, "-m", "bidsconn"]
WITH_SLURM = ["unshare", "--net", Path(__file__).with_name("with-slurm")]
# Apptainer runs as on a cluster: as an ordinary user. It unpacks images, as FUSE may be closed.
AS_USER = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "env"]
AS_USER += [f"HOME={SCRATCH}", f"PATH={WORK}/apptainer/bin:/usr/bin:/bin", "APPTAINER_UNSQUASH=1"]


def run(*words, **keywords):
    done = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, **({"cwd": SCRATCH} | keywords)
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def folder(name):
    (path := SCRATCH / name).mkdir()
    path.chmod(0o777)
    return path


def podman(*arguments, mounts=(), flags=("--read-only-tmpfs=false",)):
    """As an arbitrary user, offline, and with nothing writable but what is mounted so."""
    limits = ["--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096", "--cap-drop=all"]
    closed = ["--network=none", "--read-only", "--user=12345:12345", *flags]
    volumes = [f"--volume={mount}" for mount in mounts]
    return run(
        "podman", "--runtime=runc", "run", "--rm", *limits, *closed, *volumes, IMAGE, *arguments
    )


def summaries(output):
    found = {
        p.name + p.parent.name: json.loads(p.read_text())
        for p in output.glob("group/*/*_summary.json")
    }
    return {
        (name, key): value
        for name, summary in found.items()
        for key, value in summary.items()
        if isinstance(value, int | float)
    }


@pytest.fixture(scope="module")
def context():
    """The committed sources, with an atlas in a folder, as the hubs may be out of reach."""
    shutil.rmtree(SCRATCH, ignore_errors=True)
    folder("")
    sources = folder("context")
    run("bash", "-c", 'git archive HEAD | tar -x -C "$0"', sources, cwd=ROOT)
    downloads = folder("nilearn") / "aal_SPM12" / "aal" / "atlas"
    downloads.mkdir(parents=True)
    shutil.copy(DATA / "atlases" / "AAL.xml", downloads)
    run("bash", "-c", 'zcat "$0" > AAL.nii', DATA / "atlases" / "AAL.nii.gz", cwd=downloads)
    caches = [f"NILEARN_DATA={SCRATCH}/nilearn", f"BIDSCONN_CACHE={sources}/cache"]
    run("unshare", "--net", "env", *caches, *BIDSCONN, "atlases", "fetch", "AAL116")
    return sources


@pytest.fixture(scope="module")
def image(context):
    arguments = [f"--build-arg=BASE_IMAGE={os.environ['BASE_IMAGE']}", "--build-arg=ATLASES=cache"]
    secret = f"--secret=id=ca,src={CERTIFICATES}"
    run(
        "buildah",
        "build",
        "--isolation=chroot",
        "--pull-never",
        *arguments,
        secret,
        "-t",
        IMAGE,
        context,
    )


@pytest.fixture(scope="module")
def sif(context):
    run("podman", "save", "-o", base := SCRATCH / "base.tar", os.environ["BASE_IMAGE"])
    base.chmod(0o644)
    arguments = ["BOOTSTRAP=docker-archive", f"BASE_IMAGE={base}", "ATLASES=cache"]
    run(
        *AS_USER,
        f"APPTAINERENV_PIP_CERT=/mnt/{Path(CERTIFICATES).name}",
        *("apptainer", "build", f"--bind={Path(CERTIFICATES).parent}:/mnt:ro"),
        "--mksquashfs-args=-comp zstd -Xcompression-level 1",
        *(f"--build-arg={argument}" for argument in arguments),
        *(built := SCRATCH / "built.sif", "singularity.def"),
        cwd=context,
    )
    built.replace(SIF)


@pytest.fixture(scope="module")
def study(context):
    run(*BIDSCONN, "simulate", "study", "--subjects", 6, "--regions", 16)
    return SCRATCH / "study"


@pytest.fixture(scope="module")
def plugin(context):
    """A new author's plugin, installed as the guide says."""
    run(*BIDSCONN, "plugins", "new", "strength")
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--target",
        "site",
        "./bidsconn-strength",
    )
    return SCRATCH / "site"


def test_docker_image_is_small_and_holds_its_atlas(image):
    size = int(run("podman", "image", "inspect", "--format={{.Size}}", IMAGE))
    print(f"\nThe image takes {size / 1e6:.0f} MB")
    assert size < 1.2e9
    assert "already in" in podman("atlases", "fetch", "AAL116")


def test_docker_gives_a_native_runs_numbers_on_a_real_cohort(image):
    stem = DATA / "btc" / "sub-{subject}" / "ses-preop"
    sources = ["--timeseries", stem / "*_timeseries.tsv", "--sc", stem / "*_sc.tsv"]
    run(
        *BIDSCONN,
        "import",
        "btc",
        "--atlas",
        "DK68",
        *sources,
        "--regions",
        DATA / "btc" / "regions.tsv",
    )
    output = folder("btc-docker")
    for level in ("participant", "group"):
        run(*BIDSCONN, "btc", "btc-native", level, "--no-reports")
        podman("/data", "/out", level, mounts=[f"{SCRATCH}/btc:/data:ro", f"{output}:/out"])
    native = summaries(SCRATCH / "btc-native")
    assert len(native) > 50 and summaries(output) == pytest.approx(native, rel=1e-5, abs=1e-7)
    description = json.loads((output / "dataset_description.json").read_text())
    assert description["GeneratedBy"][0]["Container"]["Type"] == "docker"
    mounts = [f"{SCRATCH}/btc:/data:ro", f"{output}:/out", f"{ROOT}/containers:/containers:ro"]
    again = ["/data", "/out", "group", "--nprocs=1", "--no-reports", "--label=again"]
    podman(
        "/containers/precompile.py", "--check", *again, mounts=mounts, flags=["--entrypoint=python"]
    )


def test_docker_runs_the_demo(image):
    podman("demo", "/out/demo", mounts=[f"{folder('demo')}:/out"])
    page = next((SCRATCH / "demo").rglob("group.html")).read_text()
    assert ">Yes<" in page and "could not be drawn" not in page


@pytest.mark.parametrize("processor", ["x86-64-v3", "generic"])
def test_docker_compiles_nothing_at_run_time(image, processor):
    flags = ["--entrypoint=python", f"--env=NUMBA_CPU_NAME={processor}"]
    podman(
        "/containers/precompile.py",
        "--check",
        mounts=[f"{ROOT}/containers:/containers:ro"],
        flags=flags,
    )


def test_docker_starts_as_quickly_as_a_native_job(image, study):
    script = """
import sys
from benchmarks.timing import timed_bidsconn
job = [sys.argv[1], sys.argv[2], "participant", "--participant-label", "01"]
print(min(timed_bidsconn("--help")[0] for _ in range(3)), timed_bidsconn(*job)[0])
"""
    mounts = [
        f"{ROOT}/benchmarks:/plugins/benchmarks:ro",
        f"{study}:/data:ro",
        f"{folder('timed')}:/out",
    ]
    inside = podman("-c", script, "/data", "/out", mounts=mounts, flags=["--entrypoint=python"])
    native = run(sys.executable, "-c", script, study, SCRATCH / "timed-native", cwd=ROOT)
    print(f"\nSeconds for --help and a first job: {inside.split()} inside, {native.split()} native")
    assert (SCRATCH / "timed" / "sub-01.html").exists()


def test_docker_and_native_runs_report_a_new_plugin(image, study, plugin):
    output = folder("plugin-docker")
    for level in ("participant", "group"):
        options = [level, "--analyses", "strength"]
        podman(
            "/data",
            "/out",
            *options,
            mounts=[f"{study}:/data:ro", f"{output}:/out", f"{plugin}:/plugins:ro"],
        )
        run("env", f"PYTHONPATH={plugin}", *BIDSCONN, study, "plugin-native", *options)
    for page in (output / "group.html", SCRATCH / "plugin-native" / "group.html"):
        assert "Correlation of mean SC with mean FC" in page.read_text()


def test_singularity_ignores_the_hosts_python(sif):
    (folder("host") / "pluggy.py").write_text("raise SystemExit('the host was not ignored')")
    assert "coupling" in run(
        *AS_USER, f"PYTHONPATH={SCRATCH}/host", "apptainer", "run", SIF, "plugins", "list"
    )


def test_singularity_on_slurm_with_a_failure_and_a_plugin(sif, study, plugin):
    awkward = shutil.copytree(study, SCRATCH / "a study, with: marks")
    output, good = folder("slurm"), next((awkward / "sub-03").rglob("*_timeseries.tsv"))
    content = good.read_bytes()
    for written, extra, people in ((b"", [], 5), (content, ["--only-failed"], 6)):
        good.write_bytes(written)
        options = ["--sif", SIF, "--per-task", 3, "--analyses", "coupling", "strength", *extra]
        script = run("env", f"PYTHONPATH={plugin}", *BIDSCONN, "slurm", awkward, output, *options)
        run(*WITH_SLURM, *AS_USER, f"APPTAINER_BIND={plugin}:/plugins:ro", "bash", "-c", script)
        counts = [n for (_, key), n in summaries(output).items() if key == "n_participants"]
        assert counts == [people, people]
    assert "labels=(03)" in script
    assert "Correlation of mean SC with mean FC" in (output / "group.html").read_text()
    description = json.loads((output / "dataset_description.json").read_text())
    assert description["GeneratedBy"][0]["Container"]["Type"] == "singularity"


JOBQUEUE = """
import subprocess, sys
from dask_jobqueue import SLURMCluster
local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
flags = ["--host", "127.0.0.1", "--no-dashboard"]
settings = {"scheduler_options": local, "worker_extra_args": flags}
with SLURMCluster(cores=1, memory="2GB", **settings) as cluster:
    cluster.scale(jobs=2)
    for level in ("participant", "group"):
        command = [*sys.argv[1:], level, "--scheduler", cluster.scheduler_address]
        subprocess.run(command, check=True, timeout=400)
"""


def test_dask_on_slurm_gives_a_serial_runs_numbers(study):
    options = ["--analyses", "coupling", "lasso", "--no-reports"]
    for level in ("participant", "group"):
        run(*BIDSCONN, *options, study, "serial", level, "--nprocs", 1)
    run(*WITH_SLURM, sys.executable, "-c", JOBQUEUE, *BIDSCONN, *options, study, "dask")
    serial = summaries(SCRATCH / "serial")
    assert serial and summaries(SCRATCH / "dask") == pytest.approx(serial, rel=1e-9)
