"""Simulated shoppers who compare phones across sessions, and may buy. Brands are fictional."""

from datetime import datetime, timedelta
from random import Random
from typing import NamedTuple

from sample_data.simulated_user import Row, SimulatedUser, choose_weighted

SHOPPER_COUNT = 6000
START, END = datetime(2025, 1, 6), datetime(2025, 6, 2)

BRANDS = {"Aster": 5.0, "Borealis": 3.5, "Cinder": 2.0, "Dune": 1.5, "Ember": 1.0, "Fjord": 0.7}
LINES = {
    "Budget phones": ("Go", "Lite"),
    "Mid-range phones": ("One", "Plus"),
    "Flagship phones": ("Pro", "Ultra"),
}
STORAGE = {
    "Budget phones": (64, 128),
    "Mid-range phones": (128, 256),
    "Flagship phones": (256, 512),
}
COLOURS = {"black": 3.0, "silver": 1.5, "blue": 1.0}
ACCESSORIES = {"case": 4.0, "screen protector": 2.5, "charger": 2.0, "earbuds": 1.5, "watch": 0.7}
# The drivers of a purchase, and a decoy page that is only correlated with it.
POSITIVE_DRIVERS = ("Trade-in value", "Pay monthly")
NEGATIVE_DRIVER = "Out of stock"
DECOY = "Warranty"
MOBILE_OUTAGE_START = datetime(2025, 5, 18)  # mobile checkout nearly always fails from this date
LAUNCHES = {("Aster", "Ultra"): datetime(2025, 3, 3), ("Borealis", "Plus"): datetime(2025, 4, 14)}


class Phone(NamedTuple):
    brand: str
    line: str
    category: str
    storage: int
    colour: str

    @property
    def name(self) -> str:
        return f"{self.brand} {self.line} {self.storage} GB, {self.colour}"


class Persona(NamedTuple):
    categories: dict[str, float]
    same_brand_probability: float
    continue_probability: float  # of one more step in the session
    return_probability: float  # of another session
    cart_probability: float  # that a session ends with "Add to cart"
    research_pages: dict[str, float]
    entry_pages: dict[str, float]


BUDGET, MID, FLAGSHIP = LINES
PERSONAS = {
    "bargain hunter": Persona(
        {BUDGET: 6, MID: 2},
        0.25,
        0.76,
        0.74,
        0.12,
        {"Deals": 5, "Trade-in value": 2, "Pay monthly": 3},
        {"Deals": 5, "Home": 2, "Search": 2},
    ),
    "brand loyalist": Persona(
        {MID: 2, FLAGSHIP: 6},
        0.95,
        0.68,
        0.64,
        0.24,
        {"Trade-in value": 5, "Pay monthly": 2, "Reviews": 1},
        {"Home": 3, "Search": 4},
    ),
    "researcher": Persona(
        {MID: 5, FLAGSHIP: 4},
        0.3,
        0.86,
        0.8,
        0.09,
        {"Reviews": 5, "Compare phones": 6, "Buying guide": 1},
        {"Search": 4, "Buying guide": 2, "Home": 2},
    ),
    "window shopper": Persona(
        {BUDGET: 1, MID: 2, FLAGSHIP: 4},
        0.4,
        0.62,
        0.5,
        0.02,
        {"Reviews": 2, "Deals": 1},
        {"Home": 5, "New arrivals": 4},
    ),
    "accessory buyer": Persona(
        {MID: 1}, 0.9, 0.6, 0.6, 0.3, {"Delivery options": 1}, {"Search": 5, "Home": 2}
    ),
}
PERSONA_SHARES = dict(zip(PERSONAS, (26, 20, 22, 22, 10), strict=True))


class Shopper(SimulatedUser):
    def __init__(self, rng: Random, name: str, events: list[Row]) -> None:
        super().__init__(
            rng, name, START + timedelta(days=rng.randrange((END - START).days)), END, events
        )
        self.persona_name = choose_weighted(rng, PERSONA_SHARES)
        self.persona = PERSONAS[self.persona_name]
        self.brand = choose_weighted(rng, BRANDS)
        self.device = choose_weighted(
            rng,
            {"mobile": 3 if self.persona_name == "researcher" else 12, "desktop": 7, "tablet": 1},
        )
        self.interest: dict[Phone, float] = {}
        self.has_bought = self.has_churned = False

    def open_page(self, page: str, seconds: float, category: str = "Site pages") -> None:
        time_scale = 0.75 if self.device == "mobile" else 1.0
        self.record_action(page, seconds * time_scale, category=category, device=self.device)

    def simulate_sessions(self) -> None:
        while self.is_observed:
            self.simulate_session()
            if self.has_churned or not self.draw_bernoulli(
                0.55 if self.has_bought else self.persona.return_probability
            ):
                return
            self.schedule_return(self.rng.lognormvariate(0.7, 1.1))

    def simulate_session(self) -> None:
        if self.has_bought and self.draw_bernoulli(0.6):
            self.open_page("Track order", 40, "After the sale")
            if self.draw_bernoulli(0.25):
                self.open_page(
                    choose_weighted(self.rng, {"Help centre": 3, "Returns": 1}),
                    90,
                    "After the sale",
                )
            if self.draw_bernoulli(0.6):
                return
        if not self.interest or self.draw_bernoulli(0.55):
            self.open_page(choose_weighted(self.rng, self.persona.entry_pages), 20)
        if self.has_bought or self.persona_name == "accessory buyer":
            self.browse_accessories()
            if self.draw_bernoulli(self.persona.cart_probability):
                self.open_page(DECOY, 40)
            if self.draw_bernoulli(self.persona.cart_probability):
                self.simulate_checkout()
        else:
            self.browse_phones()

    def browse_phones(self) -> None:
        phone = (
            self.choose_viewed_phone()
            if self.interest and self.draw_bernoulli(0.65)
            else self.choose_new_phone()
        )
        cart_probability = self.persona.cart_probability
        while True:
            self.open_page(phone.name, 55, phone.category)
            self.interest[phone] = self.interest.get(phone, 0) + self.rng.random()
            if self.draw_bernoulli(0.25):
                page = choose_weighted(self.rng, self.persona.research_pages)
                self.open_page(page, 100)
                cart_probability *= 2.5 if page in POSITIVE_DRIVERS else 1
            if self.draw_bernoulli(0.5 * self.persona.cart_probability):
                self.open_page(DECOY, 40)
            if self.draw_bernoulli(0.05):
                self.open_page(NEGATIVE_DRIVER, 15)
                self.has_churned = self.draw_bernoulli(0.6)
                if self.has_churned:
                    return
            if not self.draw_bernoulli(self.persona.continue_probability):
                break
            phone = self.choose_next_phone(phone)
        if self.draw_bernoulli(cart_probability):
            self.simulate_checkout(self.choose_viewed_phone())

    def choose_viewed_phone(self) -> Phone:
        return choose_weighted(
            self.rng, {phone: interest**3 for phone, interest in self.interest.items()}
        )

    def choose_new_phone(self, category: str | None = None) -> Phone:
        for (brand, line), launch in LAUNCHES.items():
            if self.draw_bernoulli(
                0.35 * 0.9 ** (self.now - launch).days if self.now >= launch else 0
            ):
                return self.choose_variant(brand, line)
        brand = (
            self.brand
            if self.draw_bernoulli(self.persona.same_brand_probability)
            else choose_weighted(self.rng, BRANDS)
        )
        line = self.rng.choice(
            LINES[category or choose_weighted(self.rng, self.persona.categories)]
        )
        return (
            self.choose_new_phone(category)
            if self.now < LAUNCHES.get((brand, line), START)
            else self.choose_variant(brand, line)
        )

    def choose_variant(self, brand: str, line: str) -> Phone:
        category = next(name for name, lines in LINES.items() if line in lines)
        return Phone(
            brand,
            line,
            category,
            STORAGE[category][self.draw_bernoulli(0.3)],
            choose_weighted(self.rng, COLOURS),
        )

    def choose_next_phone(self, phone: Phone) -> Phone:
        transition = choose_weighted(
            self.rng, {"colour": 3, "storage": 2.5, "competitor": 3, "back": 2, "search": 1}
        )
        if transition == "colour":
            return phone._replace(
                colour=choose_weighted(
                    self.rng,
                    {
                        colour: weight
                        for colour, weight in COLOURS.items()
                        if colour != phone.colour
                    },
                )
            )
        if transition == "storage":
            return phone._replace(storage=sum(STORAGE[phone.category]) - phone.storage)
        if transition == "back":
            return self.choose_viewed_phone()
        if transition == "search":
            self.open_page("Search", 15)
        return self.choose_new_phone(phone.category if transition == "competitor" else None)

    def browse_accessories(self) -> None:
        for _ in range(self.rng.randint(1, 3)):
            self.open_page(
                f"{self.brand} {choose_weighted(self.rng, ACCESSORIES)}", 35, "Accessories"
            )

    def simulate_checkout(self, phone: Phone | None = None) -> None:
        self.open_page("Add to cart", 20, "Buying")
        if phone and self.draw_bernoulli(0.35):
            self.brand = phone.brand
            self.browse_accessories()
        if self.draw_bernoulli(0.25):
            self.open_page("Delivery options", 40)
        if self.draw_bernoulli(0.7):
            self.open_page("Checkout", 110, "Buying")
            # The checkout form has a lower completion rate on mobile.
            mobile_probability = 0.55 if self.now < MOBILE_OUTAGE_START else 0.03
            if self.draw_bernoulli(mobile_probability if self.device == "mobile" else 0.85):
                self.open_page("Purchase", 20, "Buying")
                self.has_bought = self.has_bought or self.is_observed
                self.brand = phone.brand if phone else self.brand


def simulate_shoppers(seed: int) -> tuple[list[Row], list[Row]]:
    """Return the events and each shopper's labels. `newsletter` is independent of behaviour."""
    rng = Random(seed)
    events: list[Row] = []
    labels: list[Row] = []
    for number in range(1, SHOPPER_COUNT + 1):
        shopper = Shopper(rng, f"shopper-{number:04}", events)
        shopper.simulate_sessions()
        labels.append(
            {
                "user": shopper.name,
                "persona": shopper.persona_name,
                "bought": int(shopper.has_bought),
                "newsletter": int(rng.random() < 0.3),
            }
        )
    return events, labels
