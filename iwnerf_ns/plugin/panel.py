"""The owner's panel in nerfstudio's viewer. Only the picture and the verdict ever reach a browser."""

from typing import Any

import numpy as np
import torch
from nerfstudio.viewer.viewer_elements import ViewerElement
from viser import ViserServer

from iwnerf_ns.capture.pictures import data_url
from iwnerf_ns.field.scene import Volume
from iwnerf_ns.report.findings import Findings


class OwnerPanel(ViewerElement[bool]):
    """Invisible until it is given findings, so without the key the scene simply views."""

    def __init__(self) -> None:
        super().__init__("Watermark")
        self._findings: Findings | None = None
        self._server: ViserServer | None = None
        self._hidden: Volume | None = None
        self.on_install: Any = lambda: None

    def install(self, viser_server: ViserServer) -> None:
        self._server = viser_server
        self._create_gui_handle(viser_server)
        self.on_install()

    def _create_gui_handle(self, viser_server: ViserServer) -> None:
        gui = viser_server.gui
        self._text = gui.add_markdown("", visible=False, order=-3)
        # viser runs markdown as MDX, so the user's label goes into a plain text field instead.
        self._label = gui.add_text("Key", "", disabled=True, visible=False, order=-2)
        self.gui_handle = gui.add_checkbox("Hidden scene", False, visible=False, order=-1)
        self.gui_handle.on_update(lambda _: self.cb_hook(self))

    @property
    def installed(self) -> bool:
        return self._server is not None

    def show(self, findings: Findings) -> None:
        report, extracted = findings.report, findings.extracted
        if not (self.installed and report.key and report.watermark and extracted):
            return
        self._findings = findings
        rates = report.key.expansion_rate
        picture = data_url(np.squeeze(extracted.pixels[len(extracted.pixels) // 2]))
        self._text.content = (
            f"**Ownership: {'proven' if report.proven else 'not proven'}**, log10 p = {report.log10_p:.0f}\n\n"
            f'<img src="{picture}" alt="extracted watermark" />\n\n'
            f"Watermark {report.watermark.psnr:.1f} dB. Expansion rate {rates['parameters']:.2f} by parameters, "
            f"{rates['neurons']:.2f} by neurons."
        )
        self._label.value = report.key.label or report.key.id
        self._text.visible = self._label.visible = True
        self.set_visible(report.watermark.kind == "scene")

    def hidden_scene(self, device: torch.device) -> Volume | None:
        """The watermark scene, while the owner asks to fly through it."""
        findings = self._findings
        if not (findings and findings.key and findings.extracted and self.gui_handle and self.gui_handle.value):
            return None
        if self._hidden is None and (build := getattr(findings.key.medium, "volume", None)):
            self._hidden = build(findings.extracted.function).to(device)
        return self._hidden
