"""The glossary of parameters: standard name, unit, physical bounds and how each one averages."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from math import inf
from typing import Literal

Kind = Literal["river", "lake", "plant", "air"]
Average = Literal["mean", "sum", "ph", "direction"]

DEFAULT_TARGETS = ("ph", "do", "nh3n", "tp", "pm25")


@dataclass(frozen=True)
class Parameter:
    """One measured quantity.

    `low` and `high` bound what is physically possible, and so every forecast. A reading may lie `slack`
    below `low`, as sensors do in clean water or air. `high_at` tightens `high` for a kind of station.
    `skewed` marks concentrations, which are modelled on a log-like scale.
    """

    name: str
    unit: str
    low: float = -inf
    high: float = inf
    average: Average = "mean"
    skewed: bool = False
    weather: bool = False
    slack: float = 0.0
    high_at: Mapping[str, float] = field(default_factory=dict, hash=False)
    aliases: tuple[str, ...] = ()

    def bounds(self, kind: str) -> tuple[float, float]:
        """What is possible at this kind of station."""
        return self.low, self.high_at.get(kind, self.high)


def _surface(high: float) -> dict[str, float]:
    return {"river": high, "lake": high}


# Other names for each parameter, best first. Case, spaces and punctuation do not matter.
_ALIASES = {
    "ph": "ph value|ph field|field ph|lab ph|ph units|酸碱度|ph值|ph wert|valor ph",
    "do": "dissolved oxygen|oxygen dissolved|odo|ldo|rdo|hdo|optical do|oxygen|o2|do2|diss oxygen|"
    "dissolved o2|disso2|oxygen diss|do adj|溶解氧|溶氧|sauerstoff|oxygène dissous|"
    "oxígeno disuelto",
    "nh3n": "nh4n|ammonia nitrogen|ammonium nitrogen|ammoniacal nitrogen|nitrogen ammonia|ammonia n|"
    "ammonium n|ammoniacal n|ammonia and ammonium|ammonia|tan|氨氮|nh3",
    "tp": "total phosphorus|phosphorus|total phosphorous|phosphorous|total p|tot p|p tot|ptotal|"
    "total phosphorus mixed forms|总磷|總磷",
    "tn": "total nitrogen|nitrogen total|total n|tot n|n tot|ntotal|total nitrogen mixed forms|"
    "nitrogen mixed forms nh3 nh4 organic no2 and no3|总氮|總氮",
    "codmn": "permanganate index|permanganate|imn|kmno4|高锰酸盐指数|高锰酸盐|高锰酸钾指数|高錳酸鹽指數",
    "cod": "codcr|chemical oxygen demand|化学需氧量|化學需氧量|csb|dco|dqo",
    "bod5": "bod|biochemical oxygen demand|5 day biochemical oxygen demand|"
    "biochemical oxygen demand 5 day|bod 5 day|biochemical oxygen demand standard conditions|"
    "五日生化需氧量|生化需氧量|bod 5 day atu|bsb5|dbo5",
    "ss": "tss|suspended solids|total suspended solids|solids suspended|悬浮物|悬浮固体|懸浮固體",
    "do_saturation": "do sat|odo sat|do percent sat|do pct|do percent|dissolved oxygen saturation|"
    "oxygen saturation|rdo saturation|o2 sat|溶解氧饱和度|饱和溶解氧",
    "water_temp": "water temperature|temperature water|temp water|temperature of water|wtemp|water t|wtmp|wt|tw|"
    "水温|水溫|"
    "sea water temperature|wassertemperatur",
    "conductivity": "specific conductance|specific conductivity|spcond|spc|sp conductance|spec cond|"
    "electrical conductivity|ec|cond|conductance|电导率|電導率|導電度|leitfähigkeit|conductivité|"
    "actual conductivity|conductividad",
    "turbidity": "turb|turbid|浊度|浑浊度|濁度|trübung|turbidité|turbidez",
    "flow": "discharge|stream flow|flow rate|river flow|流量|水流量|瞬时流量|废水流量|durchfluss|abfluss|débit|caudal",
    "pm25": "pm2.5 local conditions|pm2.5 particulate matter|fine particulate matter|"
    "acceptable pm2.5 aqi & speciation mass|细颗粒物|細懸浮微粒|pm2.5 principal",
    "pm10": "pm10 particulate matter|pm10 total 0-10um stp|可吸入颗粒物",
    "air_temp": "air temperature|temperature air|temp air|temperature 2m|air t|atemp|atmp|tair|ta|t2m|"
    "outdoor temperature|outside temperature|temp out|ambient temperature|dry bulb temperature|"
    "气温|氣溫|空气温度|lufttemperatur",
    "dew_point": "dew point temperature|dew point temp|dew point 2m|dew|dewp|dew pt|dwpt|露点|露点温度",
    "humidity": "relative humidity|rh|relative humidity 2m|rel humidity|rel hum|humi|hum|rhum|relh|湿度|"
    "相对湿度|相對濕度|luftfeuchte",
    "pressure": "air pressure|barometric pressure|atmospheric pressure|surface pressure|station pressure|baro|"
    "barometer|barom pres|bp|pres|pressure msl|sea level pressure|mslp|slp|气压|大气压|氣壓|"
    "stn press|luftdruck",
    "rain": "precipitation|rainfall|precip|precipitation amount|prcp|totprcp|降水量|降雨量|雨量|降水|降雨|"
    "rainfall amount|precip amount|niederschlag",
    "wind_speed": "wind speed 10m|ws|wspd|wspm|wind spd|wdsp|风速|風速|windgeschwindigkeit",
    "wind_direction": "wind direction 10m|wind dir|wd|wdir|风向|風向|windrichtung",
}

PARAMETERS: dict[str, Parameter] = {
    parameter.name: replace(parameter, aliases=tuple(_ALIASES[parameter.name].split("|")))
    for parameter in (
        Parameter("ph", "pH", 1, 14, average="ph"),
        Parameter("do", "mg/L", 0, 40, slack=0.5),
        Parameter("nh3n", "mg/L", 0, 500, skewed=True, slack=0.1, high_at=_surface(150)),
        Parameter("tp", "mg/L", 0, 500, skewed=True, slack=0.05, high_at=_surface(200)),
        Parameter("tn", "mg/L", 0, 1000, skewed=True, slack=0.1, high_at=_surface(250)),
        Parameter("codmn", "mg/L", 0, 1000, skewed=True, slack=0.5),
        Parameter("cod", "mg/L", 0, 20_000, skewed=True, slack=2),
        Parameter("bod5", "mg/L", 0, 10_000, skewed=True, slack=1),
        Parameter("ss", "mg/L", 0, 200_000, skewed=True, slack=2),
        Parameter("do_saturation", "%", 0, 500, slack=5),
        Parameter("water_temp", "°C", -3, 60),
        Parameter("conductivity", "µS/cm", 0, 200_000, skewed=True, slack=5),
        Parameter("turbidity", "NTU", 0, 10_000, skewed=True, slack=5),
        Parameter("flow", "m³/s", -300_000, 300_000, skewed=True),
        Parameter("pm25", "µg/m³", 0, 2000, skewed=True, slack=15),
        Parameter("pm10", "µg/m³", 0, 20_000, skewed=True, slack=15),
        Parameter("air_temp", "°C", -90, 60, weather=True),
        Parameter("dew_point", "°C", -100, 40, weather=True),
        Parameter("humidity", "%", 0, 105, weather=True),
        Parameter("pressure", "hPa", 450, 1100, weather=True),
        Parameter("rain", "mm", 0, 10_000, average="sum", skewed=True, weather=True),
        Parameter("wind_speed", "m/s", 0, 120, weather=True),
        Parameter("wind_direction", "°", 0, 360, average="direction", weather=True),
    )
}
