"""Installs the programs that the tests run, where it can, and otherwise says how. It needs only Python."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

OPENSEARCH_VERSION = "2.19.1"
# Elastic's own server, with its security module and few others. Version 8 runs on Java 17.
ELASTICSEARCH_VERSION = "8.19.21"
ELASTICSEARCH = f"org.elasticsearch.distribution.integ-test-zip:elasticsearch:{ELASTICSEARCH_VERSION}:zip"
SERVERS = Path(__file__).resolve().parents[2] / ".servers"
DEBIAN = {"mariadbd": "mariadb-server", "chromium": "chromium", "javac": "default-jdk-headless", "git": "git"}
DEBIAN |= {"postgres": "postgresql", "haproxy": "haproxy", "redis-server": "redis-server", "sqlite3": "sqlite3"}
DEBIAN |= {"nginx": "nginx-light", "pgbouncer": "pgbouncer", "ruby": "ruby", "mvn": "maven"}
DEBIAN |= {"faketime": "faketime", "curl": "curl", "npm": "npm"}


def program(name):
    elsewhere = ["/usr/sbin", *map(str, Path("/usr/lib/postgresql").glob("*/bin"))]
    return shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *elsewhere]))


def opensearch_home():
    return next((path.parents[1] for path in SERVERS.glob("opensearch/**/lib/opensearch-[0-9]*.jar")), None)


def elasticsearch_home():
    return next((path.parents[1] for path in SERVERS.glob("elasticsearch/*/bin/elasticsearch")), None)


def mysql_home(version):
    return SERVERS / f"mysql-{version}"


def install_missing_debian_packages(packages):
    def is_installed(package):
        status = ["dpkg-query", "--show", "--showformat=${db:Status-Status}", package]
        return program("dpkg-query") and subprocess.run(status, capture_output=True).stdout == b"installed"

    _install([package for package in packages if not is_installed(package)])


def install_debian_packages(packages):
    """Installs the package of each program that is missing."""
    _install([package for name, package in packages.items() if not program(name)])


def _install(missing):
    if missing and program("apt-get") and os.geteuid() == 0:
        quiet = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        subprocess.run(["apt-get", "-qq", "update"], check=True, env=quiet)
        subprocess.run(["apt-get", "-qq", "-y", "install", *missing], check=True, env=quiet, stdout=subprocess.DEVNULL)
    elif missing:
        print(f"Some tests need: sudo apt-get install {' '.join(missing)}", file=sys.stderr)


def install_opensearch():
    if opensearch_home() or os.environ.get("IDLEGAP_TEST_SEARCH_URL"):
        return
    if not program("micromamba"):
        print("Some tests need OpenSearch: install micromamba, or set IDLEGAP_TEST_SEARCH_URL.", file=sys.stderr)
        return
    # The package asks for a newer Java than it needs. Installed by its URL, it brings none.
    search = ["micromamba", "search", "-c", "conda-forge", f"opensearch={OPENSEARCH_VERSION}", "--json"]
    packages = json.loads(subprocess.run(search, check=True, capture_output=True).stdout)["result"]["pkgs"]
    url = next(package["url"] for package in packages if package["version"] == OPENSEARCH_VERSION)
    subprocess.run(["micromamba", "create", "-q", "-y", "-p", SERVERS / "opensearch", url], check=True)


def _add_email_analysis(home, classes):
    source, plugin = Path(__file__).with_name("EmailAnalysis.java"), home / "plugins/email-analysis"
    subprocess.run(["javac", "--release", "17", "-proc:none", "-cp", home / "lib/*", "-d", classes, source], check=True)
    plugin.mkdir()
    subprocess.run(["jar", "cf", plugin / "email-analysis.jar", "-C", classes, "."], check=True)
    (plugin / "plugin-descriptor.properties").write_text(
        "name=email-analysis\ndescription=For tests\nversion=1\nclassname=EmailAnalysis\njava.version=17\n"
        f"elasticsearch.version={ELASTICSEARCH_VERSION}\n"
    )


def install_elasticsearch():
    if elasticsearch_home():
        return
    with tempfile.TemporaryDirectory() as folder:
        fetch = ["mvn", "-q", "-B", "dependency:copy", f"-Dartifact={ELASTICSEARCH}", f"-DoutputDirectory={folder}"]
        if not (program("mvn") and program("javac")) or subprocess.run(fetch, cwd=folder).returncode:
            print(
                "Elasticsearch needs Maven and a JDK, and was not fetched. The tests will use OpenSearch.",
                file=sys.stderr,
            )
            return
        shutil.unpack_archive(next(Path(folder).glob("*.zip")), Path(folder, "unpacked"))
        (home,) = Path(folder, "unpacked").iterdir()
        for script in home.glob("bin/*"):
            script.chmod(0o755)
        _add_email_analysis(home, Path(folder, "classes"))
        SERVERS.mkdir(exist_ok=True)
        shutil.move(Path(folder, "unpacked"), SERVERS / "elasticsearch")


def install_node_packages():
    wanted, installed = Path(__file__).parents[1] / "remedies/services/package.json", SERVERS / "package.json"
    if program("npm") and not (installed.exists() and installed.read_text() == wanted.read_text()):
        SERVERS.mkdir(exist_ok=True)
        shutil.copy(wanted, installed)
        if subprocess.run(["npm", "install", "--silent", "--no-package-lock"], cwd=SERVERS).returncode:
            installed.unlink()
            sys.exit("The Node.js clients could not be installed.")


def install_mysql(version):
    if platform.machine() != "x86_64":
        install_debian_packages({"qemu-x86_64-static": "qemu-user-static"})
    if not mysql_home(version).exists():
        create = ["micromamba", "create", "-q", "-y", "-p", mysql_home(version), "--platform", "linux-64"]
        subprocess.run([*create, "-c", "conda-forge", f"mysql-server={version}", "sysroot_linux-64=2.28"], check=True)


if __name__ == "__main__":
    install_debian_packages(DEBIAN)
    install_opensearch()
    install_elasticsearch()
    install_node_packages()
    for version in sys.argv[1:]:
        install_mysql(version)
