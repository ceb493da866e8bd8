// A tap must act on what the reader saw. A button that has just appeared or moved may have slid
// under a finger that was aiming at something else, so it takes no tap for a moment.

const MOMENT = 600; // milliseconds, which is longer than a double tap
const timers = new WeakMap();

const buttons = () => [...document.querySelectorAll("#screen form[method=post] button[name]")];
const placeOf = (button) => button.getBoundingClientRect().top;
// What a button would act on is in its form's hidden fields: a need, a run or a commit.
const aimOf = ({ form, value }) =>
  [value, ...[...form.querySelectorAll("[type=hidden]:not([data-own])")].map((f) => f.value)].join();

export function guardTaps(change) {
  const before = new Map(buttons().map((b) => [b, { place: placeOf(b), aim: aimOf(b) }]));
  change();
  const unsettled = buttons().filter((button) => {
    const was = before.get(button);
    return !was || was.aim !== aimOf(button) || Math.abs(was.place - placeOf(button)) > 8;
  });
  unsettled.forEach(holdOff);
}

function holdOff(button) {
  button.setAttribute("aria-disabled", "true");
  clearTimeout(timers.get(button));
  timers.set(button, setTimeout(() => button.removeAttribute("aria-disabled"), MOMENT));
}

addEventListener(
  "click",
  (event) => {
    const isTap = event.detail > 0; // A key acts on the focused button, wherever that has moved.
    if (isTap && event.target.closest("[aria-disabled]")) event.preventDefault();
    // A sheet grows upward as it unfolds, which can put "Drop this work" where "Drop" was.
    event.target.closest("summary")?.closest("#decide")?.querySelectorAll("button").forEach(holdOff);
  },
  true,
);
