"""The English names of units and currencies."""

from typing import NamedTuple


class Currency(NamedTuple):
    name: str
    coin: str = ""  # its hundredth part, where people name that


DOLLAR = Currency("dollar", "cent")
POUND = Currency("pound", "penny")
EURO = Currency("euro", "cent")
CURRENCIES = {
    "$": DOLLAR,
    "£": POUND,
    "€": EURO,
    "¥": Currency("yen"),
    "₹": Currency("rupee"),
    "₩": Currency("won"),
    "₽": Currency("ruble"),
    "₿": Currency("bitcoin"),
    "US$": Currency("US dollar", "cent"),
    "A$": Currency("Australian dollar", "cent"),
    "C$": Currency("Canadian dollar", "cent"),
    "HK$": Currency("Hong Kong dollar", "cent"),
    "R$": Currency("real"),
    "USD": Currency("US dollar", "cent"),
    "AUD": Currency("Australian dollar", "cent"),
    "CAD": Currency("Canadian dollar", "cent"),
    "GBP": POUND,
    "EUR": EURO,
    "JPY": Currency("yen"),
    "CNY": Currency("yuan"),
    "RMB": Currency("yuan"),
    "INR": Currency("rupee"),
    "CHF": Currency("Swiss franc"),
}

# Each unit's name, and the ways that it is written after a number.
SPELLINGS = {
    "kilometer": "km Km KM kms",
    "meter": "m",
    "centimeter": "cm",
    "millimeter": "mm",
    "micrometer": "µm",
    "nanometer": "nm",
    "mile": "mi",
    "yard": "yd yds",
    "foot": "ft",
    "inch": "in",
    "hectare": "ha",
    "kilogram": "kg Kg KG kgs",
    "gram": "g",
    "milligram": "mg",
    "microgram": "µg mcg",
    "pound": "lb lbs LB LBS",
    "ounce": "oz OZ",
    "liter": "l L",
    "deciliter": "dl dL",
    "centiliter": "cl",
    "milliliter": "ml mL ML",
    "gallon": "gal",
    "quart": "qt",
    "tablespoon": "tbsp Tbsp TBSP tbsps tbs Tbs",
    "teaspoon": "tsp Tsp TSP tsps",
    "year": "yr yrs",
    "month": "mo mos",
    "week": "wk wks",
    "hour": "h hr hrs Hr Hrs HRS",
    "minute": "min mins Min Mins MIN MINS",
    "second": "s sec secs",
    "millisecond": "ms",
    "microsecond": "µs",
    "nanosecond": "ns",
    "mile per hour": "mph MPH",
    "kilometer per hour": "kph kmh KPH",
    "mile per gallon": "mpg MPG",
    "revolution per minute": "rpm RPM",
    "beat per minute": "bpm BPM",
    "frame per second": "fps FPS",
    "part per million": "ppm",
    "kilobyte": "kB KB kb",
    "megabyte": "MB mb",
    "gigabyte": "GB gb",
    "terabyte": "TB tb",
    "kilobit per second": "kbps Kbps",
    "megabit per second": "Mbps mbps",
    "gigabit per second": "Gbps gbps",
    "pixel": "px",
    "megapixel": "MP",
    "hertz": "Hz hz",
    "kilohertz": "kHz KHz khz",
    "megahertz": "MHz Mhz mhz",
    "gigahertz": "GHz Ghz ghz",
    "watt": "W",
    "kilowatt": "kW KW kw",
    "megawatt": "MW",
    "gigawatt": "GW",
    "watt hour": "Wh",
    "kilowatt hour": "kWh KWh kwh",
    "megawatt hour": "MWh",
    "volt": "V",
    "kilovolt": "kV",
    "milliamp": "mA",
    "milliamp hour": "mAh mah",
    "ohm": "Ω",
    "horsepower": "hp",
    "calorie": "cal",
    "kilocalorie": "kcal",
    "kilojoule": "kJ",
    "decibel": "dB",
    "kilopascal": "kPa",
    "hectopascal": "hPa",
    "pound per square inch": "psi PSI",
    "millimeter of mercury": "mmHg",
    "millimole": "mmol",
    "degree": "° deg",
    "degree Celsius": "°C °c",
    "degree Fahrenheit": "°F °f",
    "degree north": "°N",
    "degree south": "°S",
    "degree east": "°E",
    "degree west": "°W",
    "cent": "¢",
    "point": "pts",
}
UNITS = {spelling: name for name, spellings in SPELLINGS.items() for spelling in spellings.split()}
UNITS |= dict.fromkeys(["fl oz", "fl. oz"], "fluid ounce")
for length in "km m cm mm mi yd ft in".split():
    squares = [f"{length}²", f"{length}2", f"{length}^2", f"sq {length}", f"sq. {length}", f"sq{length}"]
    cubes = [f"{length}³", f"{length}3", f"{length}^3", f"cu {length}", f"cu. {length}"]
    UNITS |= dict.fromkeys(squares, f"square {UNITS[length]}")
    UNITS |= dict.fromkeys(cubes, f"cubic {UNITS[length]}")
UNITS["s²"] = "second squared"

IRREGULAR_PLURALS = {"foot": "feet", "inch": "inches", "penny": "pence", "real": "reais"}
UNCHANGING = ("hertz", "horsepower", "yen", "yuan", "won", "bitcoin")


def inflect(name: str, singular: bool) -> str:
    """Put a unit's name in the plural unless `singular`: "miles per hour", "square feet"."""
    if singular or name.endswith(UNCHANGING):
        return name
    parts = name.split()
    is_qualified = parts[0] == "degree" or "per" in parts or "of" in parts
    noun = 0 if is_qualified else -1
    parts[noun] = IRREGULAR_PLURALS.get(parts[noun], parts[noun] + "s")
    return " ".join(parts)
