// Logarithmic axes, on which twice as fast lies as far away as twice as slow.
"use strict";

const scales = (() => {
  // An axis reaches this factor beyond its middle. One that only spanned the noise would make it look eventful.
  const LEAST_SPAN = 1.1;
  // An interval that reaches further than this factor beyond all the points runs off the axis.
  const MOST_REACH = 4;
  const ROUND = [[1], [2, 5], [3], [1.5, 7], [4, 6, 8], [1.2, 9], [1.1, 1.3, 1.4, 1.6, 1.8, 2.5, 3.5, 4.5, 5.5, 9.5]];
  const FEWEST_TICKS = 4;
  const CHARACTER_PIXELS = 8;
  const PREFIXES = ["n", "µ", "m", "", "k", "M", "G", "T", "P"];

  const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
  const most = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
  const short = (value) => String(Number(value.toPrecision(4)));

  function prefixed(value, largest) {
    const place = Math.max(0, Math.min(Math.floor(Math.log10(value) / 3 + 1e-9) + 3, largest));
    return [short(value / 1000 ** (place - 3)), PREFIXES[place]];
  }

  const FORMATS = {
    time: (value) => `${prefixed(value, 3).join(" ")}s`,
    rate: (value) => (value < 1 ? short(value) : prefixed(value, PREFIXES.length - 1).join("")),
    ratio: (value) => `${short(value)}×`,
    plain: short,
  };

  // As many of the candidates as have room, the earlier ones first. `place` and `room` are in pixels.
  function thinned(candidates, place, room) {
    const kept = [];
    for (const each of candidates) {
      if (kept.every((other) => Math.abs(place(each) - place(other)) >= (room(each) + room(other)) / 2)) kept.push(each);
    }
    return kept;
  }

  const textRoom = (text) => (text.length + 2) * CHARACTER_PIXELS;

  // `figures` are {value, low, high}. An upright axis needs the same room for every label.
  function logarithmic(figures, format, pixels, upright = false) {
    const values = figures.map(({ value }) => value).filter((value) => value > 0);
    const ends = [...values, ...figures.flatMap(({ low, high }) => [low, high]).filter((end) => end != null)];
    const [from, to] = [Math.max(least(ends), least(values) / MOST_REACH), Math.min(most(ends), most(values) * MOST_REACH)];
    const [middle, reach] = [Math.sqrt(from * to), Math.max((to / from) ** 0.56, LEAST_SPAN)];
    const [low, high] = values.length ? [middle / reach, middle * reach] : [1, 10];
    const share = (value) => Math.log(value / low) / Math.log(high / low);
    const powers = [];
    for (let power = Math.floor(Math.log10(low)); power <= Math.log10(high); power++) powers.push(power);
    // From 1 outwards, so that an axis of ratios always names the baseline's place.
    powers.sort((a, b) => Math.abs(a) - Math.abs(b));
    const label = FORMATS[format];
    let ticks = [];
    for (const steps of ROUND) {
      if (ticks.length >= FEWEST_TICKS) break;
      // Over several decades, finer steps would only crowd some of them.
      if (ticks.length > 1 && high / low > 30 && ROUND.indexOf(steps) > 1) break;
      const more = powers.flatMap((power) => steps.map((step) => step * 10 ** power)).filter((tick) => low <= tick && tick <= high);
      ticks = thinned([...ticks, ...more], (tick) => share(tick) * pixels, (tick) => (upright ? 24 : textRoom(label(tick))));
    }
    return { low, high, share, label, ticks: ticks.sort((a, b) => a - b) };
  }

  return { logarithmic, thinned, textRoom, least, most };
})();
