/* Solves Kepler's equation over and over. Nearly all of the time is spent in libm. */
#include <math.h>
#include <stdio.h>

int main(void) {
    double total = 0;
    for (int step = 1; step < 6000000; step++) {
        double mean = fmod(step * 0.37, 2 * M_PI), eccentricity = 0.1 + step % 7 * 0.1, angle = mean, change;
        do angle -= change = (angle - eccentricity * sin(angle) - mean) / (1 - eccentricity * cos(angle));
        while (fabs(change) > 1e-9);
        total += exp(-angle) + log(1 + angle) + pow(angle, eccentricity) + atan2(angle, mean) + floor(angle);
    }
    printf("%f\n", total);
}
