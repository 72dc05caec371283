"""The manifests of the pod networks and add-ons, and the images that a cluster gets from them."""

from check_upstream import web
from check_upstream.images import check_image
from check_upstream.report import CheckError, Report
from provision.addons import ADDONS
from provision.addons.base import Addon
from provision.cni.networks import NETWORKS
from provision.files.manifests import parse_manifest
from provision.model.documents import Document
from provision.model.objects import images_of
from provision.model.upstream import PROBE_IMAGE, Component


def check(report: Report) -> None:
    images = [PROBE_IMAGE]  # local-path's helper is given this one too.
    for network in NETWORKS.values():
        images += (image for release in network.releases for image in _check_component(report, release))
    for addon in ADDONS.values():
        images += (image for release in addon.releases for image in _check_component(report, release, addon))
    for image in dict.fromkeys(images):
        check_image(report, image)


def _check_component(report: Report, component: Component, addon: Addon | None = None) -> list[str]:
    """Returns its images, once all its manifests have passed."""
    objects: list[Document] = []
    failed_before = report.failed
    for manifest in component.manifests:
        with report.check(f"manifest {manifest.url}"):
            objects += parse_manifest(manifest.url, web.get_verified(manifest.url, manifest.sha256).decode()).objects
    if report.failed > failed_before:
        return []
    with report.check(f"list of images in {addon.name if addon else _project(component)} {component.version}"):
        objects = addon.assembled(objects, component.version) if addon else objects
        if not (images := images_of(objects)):
            raise CheckError("it names none")
        return images
    return []


def _project(component: Component) -> str:
    return component.manifests[0].file_name.partition(f"-v{component.version}")[0]
