const LOG_SQRT_TWO_PI = Math.log(2 * Math.PI) / 2;
/** Below this the series keeps its digits; above it the continued fraction converges within `TERMS`. */
const FAR_TAIL = 3;
const TERMS = 60;

/** ln P(Z > z) for a standard normal Z. Worked out in logarithms, because the probability underflows past z = 38. */
export function logUpperTail(z: number): number {
  if (z < 0) return Math.log1p(-Math.exp(logUpperTail(-z)));
  const logDensity = (-z * z) / 2 - LOG_SQRT_TWO_PI;
  if (z < FAR_TAIL) {
    // P(0 < Z < z) = density * (z + z^3/3 + z^5/(3*5) + ...)
    let series = 1;
    for (let n = TERMS; n >= 1; n--) series = 1 + (series * z * z) / (2 * n + 1);
    return Math.log(0.5 - Math.exp(logDensity) * z * series);
  }
  // P(Z > z) = density / (z + 1/(z + 2/(z + 3/...)))
  let fraction = z;
  for (let n = TERMS; n >= 1; n--) fraction = z + n / fraction;
  return logDensity - Math.log(fraction);
}
