import base64
import re
import subprocess
from secrets import token_hex

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from polling import wait_until

from sketchseek import __version__
from sketchseek_cluster.broker import QUEUE_NAMES
from sketchseek_cluster.supervisor import find_free_ports

# A stub of KEDA's custom resource definition, with only the fields that the overlay uses, from KEDA's documentation.
SCALED_OBJECT_CRD = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: scaledobjects.keda.sh}
spec:
  group: keda.sh
  scope: Namespaced
  names: {kind: ScaledObject, plural: scaledobjects}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec:
              type: object
              required: [scaleTargetRef, triggers]
              properties:
                scaleTargetRef: {type: object, properties: {name: {type: string}}}
                minReplicaCount: {type: integer}
                maxReplicaCount: {type: integer}
                triggers:
                  type: array
                  items:
                    type: object
                    required: [type, metadata]
                    properties:
                      type: {type: string}
                      metadata: {type: object, additionalProperties: {type: string}}
"""
DRY_RUN_ARGUMENTS = ("apply", "--dry-run=server", "--validate=strict", "--warnings-as-errors", "-f", "-")


def get_objects_by_name(objects: list[dict], kind: str) -> dict[str, dict]:
    return {manifest["metadata"]["name"]: manifest for manifest in objects if manifest["kind"] == kind}


def get_containers(objects: list[dict]) -> dict[str, dict]:
    """Return the container of each Deployment, by the Deployment's name."""
    deployments = get_objects_by_name(objects, "Deployment")
    return {name: deployment["spec"]["template"]["spec"]["containers"][0] for name, deployment in deployments.items()}


def expand_variables(text: str, variables: dict[str, str]) -> str:
    return re.sub(r"\$\((\w+)\)", lambda match: variables[match[1]], text)


def resolve_environment(container: dict, objects: list[dict]) -> dict[str, str]:
    """Resolve the variables as the kubelet does: a value may refer only to earlier variables."""

    def decode_secret(name: str) -> dict[str, str]:
        data = get_objects_by_name(objects, "Secret")[name]["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}

    variables: dict[str, str] = {}
    for source in container.get("envFrom", []):
        variables |= decode_secret(source["secretRef"]["name"])
    for entry in container.get("env", []):
        if reference := entry.get("valueFrom", {}).get("secretKeyRef"):
            variables[entry["name"]] = decode_secret(reference["name"])[reference["key"]]
        else:
            variables[entry["name"]] = expand_variables(entry["value"], variables)
    return variables


@pytest.fixture(scope="module")
def run_kubectl(require_executable, build_manifests, run_server, tmp_path_factory):
    """Return a function that runs kubectl against a real API server, which has the namespace but no nodes."""
    directory = tmp_path_factory.mktemp("apiserver")
    token = token_hex(16)
    *etcd_ports, port = find_free_ports(3)
    client_url, peer_url = (f"http://127.0.0.1:{etcd_port}" for etcd_port in etcd_ports)
    (directory / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    (directory / "kubeconfig").touch()
    key_pem = ec.generate_private_key(ec.SECP256R1()).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
    )
    (directory / "accounts.key").write_bytes(key_pem)
    etcd_command = [
        require_executable("etcd"),
        "--unsafe-no-fsync",
        f"--listen-client-urls={client_url}",
        f"--advertise-client-urls={client_url}",
        f"--listen-peer-urls={peer_url}",
        f"--initial-advertise-peer-urls={peer_url}",
        f"--initial-cluster=default={peer_url}",
    ]
    apiserver_command = [
        require_executable("kube-apiserver"),
        f"--etcd-servers={client_url}",
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        f"--secure-port={port}",
        "--endpoint-reconciler-type=none",
        "--cert-dir=.",
        "--token-auth-file=tokens.csv",
        "--authorization-mode=RBAC",
        "--service-cluster-ip-range=10.96.0.0/16",
        "--service-account-issuer=sketchseek",
        "--service-account-key-file=accounts.key",
        "--service-account-signing-key-file=accounts.key",
    ]
    kubectl_command = [
        require_executable("kubectl"),
        "--kubeconfig=kubeconfig",
        "--cache-dir=cache",
        f"--server=https://127.0.0.1:{port}",
        "--certificate-authority=apiserver.crt",
        f"--token={token}",
    ]

    def run_kubectl(*arguments: str, objects=()) -> subprocess.CompletedProcess[str]:
        text = yaml.safe_dump_all(objects)
        return subprocess.run([*kubectl_command, *arguments], input=text, cwd=directory, capture_output=True, text=True)

    with (
        run_server(etcd_command, directory / "etcd.log"),
        run_server(apiserver_command, directory / "apiserver.log") as server,
    ):
        wait_until(lambda: server.poll() is not None or run_kubectl("get", "--raw=/readyz").returncode == 0)
        assert server.poll() is None, (directory / "apiserver.log").read_text()
        # A dry run creates nothing, so the objects that the others depend on are applied without one.
        namespace = get_objects_by_name(build_manifests("base"), "Namespace")["sketchseek"]
        run_kubectl("apply", "-f", "-", objects=[namespace, yaml.safe_load(SCALED_OBJECT_CRD)]).check_returncode()
        wait_until(lambda: run_kubectl("get", "scaledobjects").returncode == 0)
        yield run_kubectl


@pytest.mark.slow
@pytest.mark.parametrize("kustomization", ["base", "overlays/keda", "overlays/external"])
def test_api_server_accepts_manifests(run_kubectl, build_manifests, kustomization):
    objects = build_manifests(kustomization)
    process = run_kubectl(*DRY_RUN_ARGUMENTS, objects=objects)
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout.count("(server dry run)") == len(objects)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("invalid_fields", "expected_error"),
    [
        ({"securityContext": {"allowPrivilegeEscalation": True}}, "would violate PodSecurity"),
        ({"livenesProbe": {}}, "unknown field"),
        ({"volumeMounts": [{"name": "missing", "mountPath": "/missing"}]}, "Not found"),
    ],
)
def test_api_server_rejects_invalid_deployment(run_kubectl, build_manifests, invalid_fields, expected_error):
    objects = build_manifests("base")
    get_containers(objects)["render"].update(invalid_fields)
    process = run_kubectl(*DRY_RUN_ARGUMENTS, objects=[get_objects_by_name(objects, "Deployment")["render"]])
    assert process.returncode
    assert expected_error in process.stderr


def test_commands_and_environment_match_compose(build_manifests, compose_services):
    objects = build_manifests("base")
    assert get_containers(objects).keys() == compose_services.keys()
    for name, container in get_containers(objects).items():
        service = compose_services[name]
        variables = resolve_environment(container, objects)
        assert "command" not in container, "`command` would replace the image's entry point"
        assert [expand_variables(argument, variables) for argument in container["args"]] == service["command"]
        variables.pop("REDIS_PASSWORD", None)  # Compose interpolates it into the URL without setting a variable.
        assert variables == service["environment"]
        assert container["image"] in (service["image"], f"{service['image']}:{__version__}")


def test_probes_and_services_use_container_ports(build_manifests):
    objects = build_manifests("base")
    for name, container in get_containers(objects).items():
        [port] = container["ports"]
        assert re.search(rf"(--port |:){port['containerPort']}\b", " ".join(container["args"]))
        for probe in (container["livenessProbe"], container.get("startupProbe", container["livenessProbe"])):
            assert (probe.get("httpGet") or probe["tcpSocket"])["port"] == port["name"]
        if service := get_objects_by_name(objects, "Service").get(name):
            assert service["spec"]["selector"] == {"app": name}
            assert [service_port["port"] for service_port in service["spec"]["ports"]] == [port["containerPort"]]


def test_network_policies_allow_only_required_connections(build_manifests):
    objects = build_manifests("base")
    policies = [policy["spec"] for policy in get_objects_by_name(objects, "NetworkPolicy").values()]
    ports = {name: container["ports"][0]["containerPort"] for name, container in get_containers(objects).items()}

    def is_selected(selector: dict, app: str) -> bool:
        matches_expressions = all(app in expression["values"] for expression in selector.get("matchExpressions", []))
        return matches_expressions and selector.get("matchLabels", {"app": app}) == {"app": app}

    def is_allowed(app: str, direction: str, peer_app: str, port: int) -> bool:
        peer_field = "to" if direction == "egress" else "from"
        app_policies = [
            policy
            for policy in policies
            if is_selected(policy["podSelector"], app) and direction.title() in policy["policyTypes"]
        ]

        def matches_peer(rule: dict) -> bool:
            return peer_field not in rule or any(
                is_selected(peer["podSelector"], peer_app) for peer in rule[peer_field] if "podSelector" in peer
            )

        rules = [rule for policy in app_policies for rule in policy.get(direction, [])]
        return not app_policies or any({"port": port} in rule["ports"] and matches_peer(rule) for rule in rules)

    required = {(app, store) for app in ("gateway", *QUEUE_NAMES) for store in ("redis", "store")}
    required |= {(app, "dask-scheduler") for app in ("ranking", "dask-worker")}
    required |= {(app, "dask-worker") for app in ("dask-scheduler", "dask-worker")}
    pairs = [(source, target) for source in ports for target in ports]
    allowed_egress = {
        (source, target) for source, target in pairs if is_allowed(source, "egress", target, ports[target])
    }
    allowed_ingress = {
        (source, target)
        for source, target in pairs
        if target != "gateway" and is_allowed(target, "ingress", source, ports[target])
    }
    assert allowed_egress == required
    assert allowed_ingress == required


def test_keda_scales_each_service_on_its_own_queue(build_manifests):
    objects = build_manifests("overlays/keda")
    scaled_objects = get_objects_by_name(objects, "ScaledObject")
    assert scaled_objects.keys() == {"render", "features"}
    for name, scaled_object in scaled_objects.items():
        [trigger] = scaled_object["spec"]["triggers"]
        assert scaled_object["spec"]["scaleTargetRef"]["name"] == trigger["metadata"]["listName"] == name
        assert name in QUEUE_NAMES
        assert trigger["metadata"]["address"] == f"redis.{scaled_object['metadata']['namespace']}.svc:6379"
        assert trigger["metadata"]["passwordFromEnv"] in resolve_environment(get_containers(objects)[name], objects)
        assert "replicas" not in get_objects_by_name(objects, "Deployment")[name]["spec"]


def test_external_overlay_replaces_redis_and_object_store(build_manifests, compose_services, external_variables):
    objects = build_manifests("overlays/external")
    assert not {manifest["metadata"]["name"] for manifest in objects} & {"redis", "store"}
    assert get_containers(objects).keys() == compose_services.keys() - {"redis", "store"}
    for name, container in get_containers(objects).items():
        overrides = {} if name.startswith("dask") else external_variables
        assert resolve_environment(container, objects) == compose_services[name]["environment"] | overrides
