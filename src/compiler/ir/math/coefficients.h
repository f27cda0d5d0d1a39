#pragma once

#include <cstdint>

// Printed by scripts/fit_polynomials.py. Each polynomial P starts with its constant term.
namespace isorun::compiler::math::coefficients {

inline constexpr double kErfcCentre = 3;

// exp(r) = 1 + r + r^2 P(r), for |r| <= ln(2) / 2.
/// Relative error 2^-26.1.
inline constexpr double kExpF32[] = {0.49999997, 0.16666542, 0.0416674986, 0.00836672541, 0.00138651393};
/// Relative error 2^-61.5.
inline constexpr double kExpF64[] = {0.5,
                                     0.16666666666666677,
                                     0.04166666666666661,
                                     0.008333333333321397,
                                     0.0013888888888923846,
                                     0.00019841269886778019,
                                     2.4801587237546535e-05,
                                     2.755724349431111e-06,
                                     2.755735268699029e-07,
                                     2.5109306003808272e-08,
                                     2.088964415205141e-09};

// The same, for results that are rounded to 16 bits.
/// Relative error 2^-17.5.
inline constexpr double kShortExpF32[] = {0.500051737, 0.16753988, 0.0412754603};

// log((1 + s) / (1 - s)) = 2 s + s^3 P(s^2), for |s| <= 3 - sqrt(8).
/// Relative error 2^-30.2.
inline constexpr double kLogF32[] = {0.666667759, 0.399775803, 0.298709422};
/// Relative error 2^-59.5.
inline constexpr double kLogF64[] = {0.6666666666666735,  0.39999999999410574, 0.28571428743225585, 0.2222219849158288,
                                     0.18183568430929514, 0.15313947609960862, 0.14796967950507703};

// The same as 2 s + 2/3 s^3 + s^5 P(s^2).
/// Relative error 2^-43.6.
inline constexpr double kPreciseLogF32[] = {0.399999976, 0.285719573, 0.221810624, 0.19527775};
/// Relative error 2^-73.5.
inline constexpr double kPreciseLogF64[] = {0.3999999999999998,  0.28571428571443797, 0.2222222221780489,
                                            0.18181818841943392, 0.15384558570372373, 0.13336259169733813,
                                            0.11675884302756398, 0.11980936409850848};

// sin(r) = r + r^3 P(r^2), for |r| <= pi / 4.
/// Relative error 2^-28.0.
inline constexpr double kSinF32[] = {-0.166666552, 0.00833219197, -0.000195187851};
/// Relative error 2^-58.0.
inline constexpr double kSinF64[] = {-0.16666666666666632,   0.00833333333332249,     -0.00019841269829856838,
                                     2.7557313706284593e-06, -2.5050760070612498e-08, 1.5896896169188272e-10};

// cos(r) = 1 + r^2 P(r^2), for |r| <= pi / 4.
/// Relative error 2^-33.1.
inline constexpr double kCosF32[] = {-0.5, 0.0416666456, -0.0013887313, 2.44329676e-05};
/// Relative error 2^-64.1.
inline constexpr double kCosF64[] = {-0.5,
                                     0.041666666666666595,
                                     -0.0013888888888873457,
                                     2.480158728911519e-05,
                                     -2.7557314256920835e-07,
                                     2.087571142105455e-09,
                                     -1.1359080458583618e-11};

// atan(r) = r + r^3 P(r^2), for |r| <= 1.
/// Relative error 2^-26.0.
inline constexpr double kAtanF32[] = {-0.333331674, 0.199941456,  -0.142142653,  0.106791273,
                                      -0.075809218, 0.0435570888, -0.0165831149, 0.00297502102};
/// Relative error 2^-57.7.
inline constexpr double kAtanF64[] = {
    -0.33333333333333093,   0.19999999999955448,   -0.14285714282802225,   0.1111111101363713,
    -0.09090907118840434,   0.0769228118038513,    -0.06666414935672642,   0.05880592140976571,
    -0.05253803547301653,   0.047232860832015874,  -0.04221697672255693,   0.03669309683790613,
    -0.02998485872390389,   0.022084244336317685,  -0.013994107896723416,  0.007262720889047858,
    -0.0029190080743525487, 0.0008433649308478174, -0.0001547708031715349, 1.3486621978953307e-05};

// log(erfc(x)) = x P(x) - x, for 0 <= x <= 4, as closely as erf needs it.
/// Relative error 2^-27.6.
inline constexpr double kLogErfcF32[] = {-0.128379166,   -0.636619508,   -0.102776937,    0.0191502292,  0.000165090314,
                                         -0.00167134346, 0.000635044591, -0.000118226359, 9.31861632e-06};

// log2(erfc(x)) = x P(x), for 0 <= x <= 4, as closely as 1 + erf(x) needs it.
/// Relative error 2^-23.6.
inline constexpr double kLog2ErfcF32[] = {-1.62791371,    -0.918328822,    -0.148963079, 0.0294516049,
                                          -0.00230153021, -0.000461842166, 0.00010026079};

// 2^r = 1 + r P(r), for |r| <= 1 / 2.
/// Relative error 2^-23.3.
inline constexpr double kExp2F32[] = {0.693147004, 0.240222424, 0.055507008, 0.00967149716, 0.00132740673};

// log2(erfc(x)) = x P(x), for 0 <= x <= 5 and results that are rounded to 16 bits.
/// Relative error 2^-17.3.
inline constexpr double kShortLogErfcF32[] = {-1.62791729,  -0.918074548,   -0.150321111,
                                              0.0318969339, -0.00426256377, 0.00026202685};

// erf(x) = x P(x^2), for |x| <= 3 and results that are rounded to 16 bits.
/// Relative error 2^-15.4.
inline constexpr double kShortErfF32[] = {1.12835324,      -0.375703365,  0.111623742,     -0.0254549701, 0.00435835356,
                                          -0.000535678584, 4.3898388e-05, -2.11936435e-06, 4.51843611e-08};

// erf(x) = x + x P(x^2), for |x| <= 1.
/// Relative error 2^-55.9.
inline constexpr double kErfF64[] = {0.12837916709551256,     -0.37612638903183476,    0.11283791670943444,
                                     -0.026866170643060298,   0.0052239776059885045,   -0.0008548325931365629,
                                     0.00012055293796759757,  -1.4924718563077863e-05, 1.6447226126964792e-06,
                                     -1.6207130700298923e-07, 1.3714797520438133e-08,  -7.786967492206529e-10};

// erfc(x) = exp(-x^2) P((x - kErfcCentre) / (x + kErfcCentre)) / (1 + 2 x), for 0 <= x <= 28.
/// Relative error 2^-24.1.
inline constexpr double kErfcF32[] = {1.25300813,    -0.135620967,    -0.0475648679,  0.12964125,
                                      -0.119249158,  0.0683404356,    -0.0238610078,  0.00241461443,
                                      0.00202965015, -0.000592922734, -0.000180319927};
/// Relative error 2^-54.6.
inline constexpr double kErfcF64[] = {
    1.2530080582697296,     -0.135621106124581,      -0.04756229435344679,    0.12964515870274018,
    -0.11927366341539615,   0.06830802734470967,     -0.02377051491811494,    0.002529391803832428,
    0.0018886903622011585,  -0.0007798321566812501,  -0.0001051598533210143,  0.00012509867739085,
    4.949762102266989e-06,  -2.0098000362637298e-05, -7.321816361728661e-07,  3.465940927584161e-06,
    3.5739320017389455e-07, -6.059084927594777e-07,  -1.4067122656996815e-07, 9.059439601999843e-08,
    3.9068172497122047e-08, -6.537914957102967e-09,  -5.923351819670793e-09,  -7.970518738394343e-10};

// ln(2) in two parts. The first times an exponent is exact.
inline constexpr double kLn2F32[] = {0.693145751953125, 1.4286068203094173e-06};
inline constexpr double kLn2F64[] = {0.6931471805598903, 5.497923018708371e-14};

// pi / 2 in two parts.
inline constexpr double kHalfPiF32[] = {1.5707963705062866, -4.3711390001862426e-08};
inline constexpr double kHalfPiF64[] = {1.5707963267948966, 6.123233995736766e-17};

// 2 / 3 in two parts.
inline constexpr double kTwoThirdsF32[] = {0.6666666865348816, -1.9868214925130207e-08};
inline constexpr double kTwoThirdsF64[] = {0.6666666666666666, 3.700743415417188e-17};

// The binary digits of 2 / pi after the point.
inline constexpr uint64_t kTwoOverPi[] = {
    0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561, 0xb7246e3a424dd2e0,
    0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41, 0x3991d639835339f4,
    0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7, 0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};

}  // namespace isorun::compiler::math::coefficients
