"""The rate-distortion curves that results can give: which PSNR, over which bits."""

from typing import Literal, NamedTuple

Bits = Literal["geometry", "colour", "reflectance", "total"]


class Metric(NamedTuple):
    """`channel` names the PSNR, and `bits` the share of the stream that is charged to it."""

    channel: str
    bits: Bits

    @property
    def name(self) -> str:
        return f"{self.channel}-total" if self.bits == "total" else self.channel

    @property
    def key(self) -> str:
        """The start of the names of this metric's figures."""
        return self.name.lower().replace("-", "_")


METRICS = {
    metric.name: metric
    for metric in (
        Metric("D1", "geometry"),
        Metric("D2", "geometry"),
        Metric("Y", "colour"),
        Metric("U", "colour"),
        Metric("V", "colour"),
        Metric("YUV", "colour"),
        Metric("Reflectance", "reflectance"),
        Metric("Y", "total"),
        Metric("YUV", "total"),
        Metric("Reflectance", "total"),
    )
}

SUMMARY_FIGURES = {
    **{name: f"{metric.key}_bd_rate" for name, metric in METRICS.items()},
    "lossless-colour": "lossless_colour_ratio",
    "lossless": "lossless_ratio",
    "lossless-total": "lossless_total_ratio",
    "enc-time": "enc_time_ratio",
    "dec-time": "dec_time_ratio",
}
"""The fields of a comparison that one table can show for many codecs. Each is best where it is lowest."""
