"""Default idle limits of things that stand between a client and its database."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KnownTimer:
    name: str
    seconds: float


WAIT_TIMEOUT = 28800
KNOWN_TIMERS = (
    KnownTimer("HAProxy, as often configured", 50),
    KnownTimer("Azure Load Balancer, Azure NAT Gateway", 240),
    KnownTimer("AWS NAT gateway, Network Load Balancer, Network Firewall", 350),
    KnownTimer("Google VPC firewall, hosted MariaDB", 600),
    KnownTimer("IPVS, Docker Swarm", 900),
    KnownTimer("Google Cloud NAT", 1200),
    KnownTimer("AWS RDS Proxy, Azure SQL gateway", 1800),
    KnownTimer("Envoy, Istio, Cisco ASA, Palo Alto, FortiGate", 3600),
    KnownTimer("MariaDB, MySQL, ProxySQL wait_timeout", WAIT_TIMEOUT),
    KnownTimer("Linux conntrack", 432000),
)

EARLIEST_CLOSE_SECONDS = 0.3  # a server's clock starts a little before ours
LATEST_CLOSE_SECONDS = 1.5  # Redis and others look for idle connections once a second
CLOCK_DRIFT = 0.005


def closed_on_time(limit: float, closed_after: float) -> bool:
    late = closed_after - limit
    return -EARLIEST_CLOSE_SECONDS - limit * CLOCK_DRIFT <= late <= LATEST_CLOSE_SECONDS + limit * CLOCK_DRIFT
