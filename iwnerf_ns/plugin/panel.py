"""The owner's panel in nerfstudio's viewer. Only the picture and the verdict ever reach a browser."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from nerfstudio.viewer.viewer_elements import ViewerControl

from iwnerf_ns.capture.pictures import data_url
from iwnerf_ns.field.scene import Volume
from iwnerf_ns.report.findings import Findings


class OwnerPanel(ViewerControl):
    """Invisible until it is given findings, so without the key the scene simply views."""

    def __init__(self) -> None:
        super().__init__()
        self.installed = False
        self.on_install: Callable[[], None] = lambda: None
        self._findings: Findings | None = None
        self._hidden: Volume | None = None

    def _setup(self, viewer: Any) -> None:
        """The viewer calls this on every control that it finds in the model."""
        super()._setup(viewer)
        gui = viewer.viser_server.gui
        self._text = gui.add_markdown("", visible=False, order=-3)
        # viser runs markdown as MDX, so the user's label goes into a plain text field instead.
        self._label = gui.add_text("Key", "", disabled=True, visible=False, order=-2)
        self._switch = gui.add_checkbox("Hidden scene", False, visible=False, order=-1)
        self._switch.on_update(lambda _: viewer._trigger_rerender())
        self.installed = True
        self.on_install()

    def show(self, findings: Findings) -> None:
        report, extracted = findings.report, findings.extracted
        if not (self.installed and report.key and report.watermark and extracted):
            return
        self._findings = findings
        rates = report.key.expansion_rate
        picture = data_url(np.squeeze(extracted.pixels[len(extracted.pixels) // 2]))
        self._text.content = (
            f"**Ownership: {'proven' if report.proven else 'not proven'}**, log10 p = {round(report.log10_p)}\n\n"
            f'<img src="{picture}" alt="extracted watermark" />\n\n'
            f"Watermark {report.watermark.psnr:.1f} dB. Expansion rate {rates['parameters']:.2f} by parameters, "
            f"{rates['neurons']:.2f} by neurons."
        )
        self._label.value = report.key.label or report.key.id
        self._text.visible = self._label.visible = True
        self._switch.visible = report.watermark.kind == "scene"

    def hidden_scene(self, device: torch.device) -> Volume | None:
        """The watermark scene, while the owner asks to fly through it."""
        findings = self._findings
        if not (findings and findings.key and findings.extracted and self._switch.value):
            return None
        if self._hidden is None and (build := getattr(findings.key.medium, "volume", None)):
            self._hidden = build(findings.extracted.function).to(device)
        return self._hidden
