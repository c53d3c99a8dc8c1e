"""The owner's panel in nerfstudio's viewer. Only the picture and the verdict ever reach a browser."""

import ipaddress
import json
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from nerfstudio.viewer.render_state_machine import RenderStateMachine
from nerfstudio.viewer.viewer_elements import ViewerControl

from iwnerf_ns.capture.pictures import data_url
from iwnerf_ns.field.scene import Volume
from iwnerf_ns.report.findings import Findings
from iwnerf_ns.text import say


def is_private(viewer_config: Any) -> bool:
    """Whether only this machine can reach the viewer, which has no login."""
    try:
        loopback = ipaddress.ip_address(viewer_config.websocket_host).is_loopback
    except ValueError:
        loopback = viewer_config.websocket_host == "localhost"
    return loopback and not viewer_config.make_share_url


def _as_text(text: str) -> str:
    """viser runs markdown as MDX, where a JavaScript string in braces is shown as it is."""
    units = np.frombuffer(text.encode("utf-16-le", "replace"), "<u2")
    literal = "".join(f"\\u{unit:04x}" for unit in units)
    return f'<span style={{{json.dumps({"overflowWrap": "anywhere"})}}}>{{"{literal}"}}</span>'


class OwnerPanel(ViewerControl):
    """Invisible until it is given findings, so without the key the scene simply views."""

    def __init__(self) -> None:
        super().__init__()
        self.installed = False
        self.on_install: Callable[[], None] = lambda: None
        self._private = False
        self._findings: Findings | None = None
        self._hidden: Volume | None = None

    def _setup(self, viewer: Any) -> None:
        """The viewer calls this on every control that it finds in the model."""
        super()._setup(viewer)
        gui = viewer.viser_server.gui
        self._text = gui.add_markdown("", visible=False, order=-2)
        self._switch = gui.add_checkbox("Hidden scene", False, visible=False, order=-1)
        self._switch.on_update(lambda _: viewer._trigger_rerender())
        self.installed, self._private = True, is_private(viewer.config)
        self.on_install()

    def show(self, findings: Findings) -> None:
        report, extracted = findings.report, findings.extracted
        if self.installed and not self._private:
            say(
                "The owner's panel is hidden, since others can reach this viewer. Use --viewer.websocket-host 127.0.0.1"
            )
            self.installed = False
        if not (self.installed and report.key and report.watermark and extracted):
            return
        self._findings = findings
        rates = report.key.expansion_rate
        picture = data_url(np.squeeze(extracted.pixels[len(extracted.pixels) // 2]))
        verdict = (
            f"**Ownership: proven** by the weights, log10 p = {round(report.log10_p)}"
            if report.proven
            else "**The weights prove nothing.** The colours were not tested here; ns-iw-extract tests both."
        )
        copies = "".join(f"Copy for: {_as_text(each.label)}\n\n" for each in report.licensees if each.label)
        self._text.content = (
            f"{verdict}\n\nKey: {report.key.id}\n\n{copies}"
            f'<img src="{picture}" alt="extracted watermark" />\n\n'
            f"Watermark {report.watermark.psnr:.1f} dB. Expansion rate {rates['parameters']:.2f} by parameters, "
            f"{rates['neurons']:.2f} by neurons."
        )
        self._text.visible = True
        self._switch.visible = report.watermark.kind == "scene"

    def hidden_scene(self, device: torch.device) -> Volume | None:
        """The watermark scene, while the owner asks to fly through it. Only the viewer's own threads get it."""
        findings = self._findings
        asked = (
            findings is not None and self._switch.value and isinstance(threading.current_thread(), RenderStateMachine)
        )
        if not (asked and findings and findings.extracted and findings.key and (mark := findings.key.weight_mark)):
            return None
        if self._hidden is None and (build := getattr(mark.medium, "volume", None)):
            self._hidden = build(findings.extracted.function).to(device)
        return self._hidden
