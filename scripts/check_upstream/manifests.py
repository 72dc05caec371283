"""The manifests of the pod networks and add-ons, and the images that a cluster gets from them."""

from check_upstream import web
from check_upstream.images import check_image
from check_upstream.report import CheckError, Report
from provision.addons import metrics_server
from provision.files.manifests import parse_manifest
from provision.model.documents import Document
from provision.model.objects import images_of
from provision.model.upstream import CALICO, FLANNEL, LOCAL_PATH, METALLB, METRICS_SERVER, PROBE_IMAGE, Component


def check(report: Report) -> None:
    images = [PROBE_IMAGE]  # local-path's helper is given this one too.
    for component in (*CALICO, FLANNEL, METALLB, LOCAL_PATH, *METRICS_SERVER):
        images += _check_component(report, component)
    for image in dict.fromkeys(images):
        check_image(report, image)


def _check_component(report: Report, component: Component) -> list[str]:
    """Returns its images, once all its manifests have passed."""
    objects: list[Document] = []
    failed_before = report.failed
    for manifest in component.manifests:
        with report.check(f"manifest {manifest.url}"):
            objects += parse_manifest(manifest.url, web.get_verified(manifest.url, manifest.sha256).decode()).objects
    if report.failed > failed_before:
        return []
    with report.check(f"list of images in {_project(component)} {component.version}"):
        if component in METRICS_SERVER:  # The only one whose image provision replaces.
            metrics_server.configure(objects, component.version)
        if not (images := images_of(objects)):
            raise CheckError("it names none")
        return images
    return []


def _project(component: Component) -> str:
    return component.manifests[0].file_name.partition(f"-v{component.version}")[0]
