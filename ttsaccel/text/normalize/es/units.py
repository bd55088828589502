"""The Spanish names of units and currencies."""

from typing import NamedTuple


class Coinage(NamedTuple):
    name: str
    coin: str  # its hundredth part


EURO = Coinage("euro", "céntimo")
DOLLAR = Coinage("dólar", "centavo")
PESO = Coinage("peso", "centavo")
CURRENCIES = {
    "€": EURO,
    "EUR": EURO,
    "$": DOLLAR,
    "US$": DOLLAR,
    "USD": DOLLAR,
    "£": Coinage("libra", "penique"),
    "¥": Coinage("yen", "sen"),
    **dict.fromkeys(["S/", "S/."], Coinage("sol", "céntimo")),
    **dict.fromkeys(["MXN", "ARS", "COP", "CLP"], PESO),
}
# Each unit's name, and the ways that it is written after a number.
SPELLINGS = {
    "kilómetro": "km Km KM kms Kms",
    "metro": "m mts",
    "decímetro": "dm",
    "centímetro": "cm cms",
    "milímetro": "mm",
    "kilómetro cuadrado": "km² km2 Km² Km2",
    "metro cuadrado": "m² m2 mts² mts2",
    "centímetro cuadrado": "cm² cm2",
    "metro cúbico": "m³ m3",
    "centímetro cúbico": "cm³ cm3 cc",
    "milímetro cuadrado": "mm² mm2",
    "hectómetro cúbico": "hm³ hm3",
    "metro sobre el nivel del mar": "msnm",
    "habitante": "hab",
    "peseta": "pta ptas",
    "hectárea": "ha",
    "tonelada": "t Tm",
    "kilogramo": "kg Kg KG kgs Kgs",
    "gramo": "g gr grs",
    "miligramo": "mg",
    "libra": "lb lbs",
    "onza": "oz",
    "litro": "l L lt lts",
    "centilitro": "cl",
    "mililitro": "ml mL",
    "cucharada": "cda cdas",
    "cucharadita": "cdta cdtas cdita",
    "hora": "h hr hrs hs Hrs",
    "minuto": "min mins",
    "segundo": "s seg",
    "milisegundo": "ms",
    "grado": "°",
    "grado Celsius": "°C °c",
    "grado Fahrenheit": "°F",
    "kilobyte": "kB KB Kb kb",
    "megabyte": "MB Mb mb",
    "gigabyte": "GB Gb gb",
    "terabyte": "TB Tb",
    "megabit por segundo": "Mbps",
    "hercio": "Hz",
    "kilohercio": "kHz Khz khz",
    "megahercio": "MHz Mhz mhz",
    "gigahercio": "GHz Ghz ghz",
    "vatio": "W",
    "kilovatio": "kW Kw kw",
    "megavatio": "MW Mw",
    "kilovatio hora": "kWh kwh",
    "voltio": "V",
    "miliamperio hora": "mAh mah",
    "kilocaloría": "kcal",
    "decibelio": "dB",
    "milla por hora": "mph",
    "caballo": "CV cv c.v",
    "revolución por minuto": "rpm RPM r.p.m",
    "fotograma por segundo": "fps",
    "píxel": "px",
    "megapíxel": "MP Mp Mpx mpx",
}
UNITS = {spelling: name for name, spellings in SPELLINGS.items() for spelling in spellings.split()}


def plural(name: str) -> str:
    """Inflect a unit's noun and its adjective: "metros cuadrados", "grados Celsius"."""
    noun, *rest = name.split()
    noun = noun.replace("ión", "ion") + ("es" if noun.endswith(("r", "n", "l")) else "s")
    if rest in (["cuadrado"], ["cúbico"]):
        rest[0] += "s"
    return " ".join([noun, *rest])
