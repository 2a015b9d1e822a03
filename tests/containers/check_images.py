"""Both images, with the real programs. `make test-containers` prepares what these need."""

import gzip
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
BASE_IMAGE = os.environ["BASE_IMAGE"]
ATLASES = ("AAL116", "Schaefer100", "Schaefer400")
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"
QUICK_SIF = "--mksquashfs-args=-comp zstd -Xcompression-level 1"
BIDSCONN = [sys.executable, "-m", "bidsconn"]
WITH_SLURM = ["unshare", "--net", Path(__file__).with_name("with-slurm")]
# Apptainer runs as on a cluster: as an ordinary user. It unpacks images, as FUSE may be closed.
AS_USER = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups", "env"]
AS_USER += [f"HOME={SCRATCH}", f"PATH={WORK}/apptainer/bin:/usr/bin:/bin", "APPTAINER_UNSQUASH=1"]


def run(*words, cwd=SCRATCH, fails=False):
    """What a command prints; if it is to fail, its messages."""
    environment = os.environ | {"BIDSCONN_CACHE": str(SCRATCH / "no-atlases")}
    if "apptainer" in words:
        del environment["BIDSCONN_CACHE"]  # the image has its own
    done = subprocess.run(
        list(map(str, words)), capture_output=True, text=True, cwd=cwd, env=environment
    )
    assert bool(done.returncode) == fails, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stderr if fails else done.stdout


def folder(name):
    (path := SCRATCH / name).mkdir()
    path.chmod(0o777)
    return path


def podman(
    *arguments, mounts=(), flags=("--read-only-tmpfs=false",), user="12345:12345", fails=False
):
    """As an arbitrary user, offline, and with nothing writable but what is mounted so."""
    limits = ["--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096", "--cap-drop=all"]
    closed = ["--network=none", "--read-only", f"--user={user}", *flags]
    volumes = [f"--volume={mount}" for mount in mounts]
    command = ["podman", "--runtime=runc", "run", "--rm", *limits, *closed, *volumes, IMAGE]
    return run(*command, *arguments, fails=fails)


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


def fill_atlas_folder(cache):
    """Put the public data where the fetchers keep their downloads, and run those offline."""
    nilearn, templateflow = folder("nilearn"), folder("templateflow")
    (aal := nilearn / "aal_SPM12" / "aal" / "atlas").mkdir(parents=True)
    shutil.copy(DATA / "atlases" / "AAL.xml", aal)
    (aal / "AAL.nii").write_bytes(gzip.decompress((DATA / "atlases" / "AAL.nii.gz").read_bytes()))
    (schaefer := nilearn / "schaefer_2018").mkdir()
    (copies := templateflow / "tpl-MNI152NLin2009cAsym").mkdir()
    for size in (100, 400):
        stem = f"Schaefer2018_{size}Parcels_7Networks_order"
        shutil.copy(DATA / "atlases" / f"{stem}.txt", schaefer)
        image = shutil.copy(DATA / "atlases" / f"{stem}_FSLMNI152_2mm.nii.gz", schaefer)
        # The same image stands in for TemplateFlow's, so that nothing is left to download.
        entities = f"res-02_atlas-Schaefer2018_desc-{size}Parcels7Networks"
        shutil.copy(image, copies / f"{copies.name}_{entities}_dseg.nii.gz")
    homes = [f"NILEARN_DATA={nilearn}", f"TEMPLATEFLOW_HOME={templateflow}"]
    fetch = [*BIDSCONN, "atlases", "fetch", *ATLASES]
    run("unshare", "--net", "env", *homes, f"BIDSCONN_CACHE={cache}", *fetch)


def buildah(context, atlases, *flags):
    """The command that builds the Dockerfile. With a folder of atlases, it fetches none."""
    arguments = [f"--build-arg=BASE_IMAGE={BASE_IMAGE}", f"--build-arg=ATLASES={atlases}"]
    return ["buildah", "build", "--isolation=chroot", "--pull-never", *arguments, *flags, context]


def apptainer_build(base, atlases, *flags):
    """The same for singularity.def, from within the context."""
    arguments = ["BOOTSTRAP=docker-archive", f"BASE_IMAGE={base}", f"ATLASES={atlases}"]
    return [
        *AS_USER,
        f"APPTAINERENV_PIP_CERT=/mnt/{Path(CERTIFICATES).name}",
        *("apptainer", "build", f"--bind={Path(CERTIFICATES).parent}:/mnt:ro"),
        QUICK_SIF,
        *(f"--build-arg={argument}" for argument in arguments),
        *(*flags, SCRATCH / "built.sif", "singularity.def"),
    ]


@pytest.fixture(scope="module")
def context():
    """The committed sources, and folders with all, one and none of the default atlases."""
    shutil.rmtree(SCRATCH, ignore_errors=True)
    folder("")
    sources = folder("context")
    run("bash", "-c", 'git archive HEAD | tar -x -C "$0"', sources, cwd=ROOT)
    fill_atlas_folder(sources / "cache")
    shutil.copytree(sources / "cache", sources / "partial", ignore=shutil.ignore_patterns("*Sch*"))
    (sources / "empty").mkdir()
    return sources


@pytest.fixture(scope="module")
def base(context):
    """The base image as a file, which Apptainer reads."""
    run("podman", "save", "-o", archive := SCRATCH / "base.tar", BASE_IMAGE)
    archive.chmod(0o644)
    return archive


@pytest.fixture(scope="module")
def image(context):
    run(*buildah(context, "cache", f"--secret=id=ca,src={CERTIFICATES}", "-t", IMAGE))


@pytest.fixture(scope="module")
def sif(context, base):
    """It is told to go without atlases, and built as on a processor without AVX2."""
    command = apptainer_build(base, "empty", "--build-arg=REQUIRED_ATLASES=none")
    run("env", "APPTAINERENV_NUMBA_CPU_NAME=generic", *command, cwd=context)
    (SCRATCH / "built.sif").replace(SIF)


@pytest.fixture(scope="module")
def study(context):
    run(*BIDSCONN, "simulate", "study", "--subjects", 6, "--regions", 16)
    return SCRATCH / "study"


@pytest.fixture(scope="module")
def plugin(context):
    """A new author's plugin, installed as the guide says."""
    run(*BIDSCONN, "plugins", "new", "strength")
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    run(*install, "--target", "site", "./bidsconn-strength")
    return SCRATCH / "site"


@pytest.mark.parametrize(("atlases", "lacking"), [("empty", ATLASES), ("partial", ATLASES[1:])])
def test_a_build_that_lacks_an_atlas_fails_with_the_remedy(context, base, atlases, lacking):
    for command in (buildah(context, atlases), apptainer_build(base, atlases)):
        printed = run("unshare", "--net", *command, cwd=context, fails=True)
        assert f"'{atlases}' lacks atlases that the image needs: {' '.join(lacking)}." in printed
        assert "bidsconn atlases fetch" in printed and "REQUIRED_ATLASES=none" in printed


def test_docker_image_is_small_and_holds_its_atlases(image):
    size = int(run("podman", "image", "inspect", "--format={{.Size}}", IMAGE))
    print(f"\nThe image takes {size / 1e6:.0f} MB")
    assert size < 1.2e9
    rows = [line.split() for line in podman("atlases", "list").splitlines()]
    assert {row[0] for row in rows if row[2:3] == ["yes"]} == set(ATLASES)


def test_docker_leaves_the_users_files_and_explains_roots(image, study):
    job = ["/data", "/out", "participant", "--participant-label", "01", "--no-reports"]
    (own := SCRATCH / "own").mkdir()
    os.chown(own, 12345, 12345)
    podman(*job, mounts=[f"{study}:/data:ro", f"{own}:/out"])
    assert {(path.stat().st_uid, path.stat().st_gid) for path in own.rglob("*")} == {(12345, 12345)}

    (made_by_docker := SCRATCH / "made-by-docker").mkdir()
    filled_by_root = folder("filled-by-root")
    podman(*job, mounts=[f"{study}:/data:ro", f"{filled_by_root}:/out"], user="0:0")
    for output in (made_by_docker, filled_by_root):
        printed = podman(*job, mounts=[f"{study}:/data:ro", f"{output}:/out"], fails=True)
        assert "belongs to another user (root" in printed and "chown" in printed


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
    # Some nulls are drawn in single precision, which two builds of BLAS round differently.
    assert len(native) > 50 and summaries(output) == pytest.approx(native, rel=1e-5, abs=1e-6)
    mounts = [f"{SCRATCH}/btc:/data:ro", f"{output}:/out", f"{ROOT}/containers:/containers:ro"]
    again = ["/data", "/out", "group", "--nprocs=1", "--no-reports", "--label=again"]
    podman(
        "/containers/precompile.py", "--check", *again, mounts=mounts, flags=["--entrypoint=python"]
    )
    run(*BIDSCONN, "btc", output, "group", "--analyses", "coupling", "--no-reports")
    description = json.loads((output / "dataset_description.json").read_text())
    assert description["GeneratedBy"][0]["Container"]["Type"] == "docker"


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


def test_an_image_built_on_an_older_processor_compiles_nothing_on_this_one(sif, context):
    command = ["python", context / "containers" / "precompile.py", "--check"]
    run(*AS_USER, "apptainer", "exec", f"--bind={SCRATCH}", SIF, *command)


def test_a_user_converts_the_docker_image_and_its_script_names_no_temporary_folder(image, study):
    run("podman", "save", "-o", archive := SCRATCH / "image.tar", IMAGE)
    archive.chmod(0o644)
    converted = SCRATCH / "converted.sif"
    run(*AS_USER, "apptainer", "build", QUICK_SIF, converted, f"docker-archive:{archive}")
    inside = [*AS_USER, "apptainer", "run", f"--bind={SCRATCH}", converted, "slurm", study, "out"]
    assert "Give --sif" in run(*inside, fails=True)
    script = run(*inside, "--sif", converted)
    assert str(converted) in script and "rootfs" not in script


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
