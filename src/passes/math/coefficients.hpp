// Written by scripts/math_coefficients.py. Polynomials start at their lowest power.
#pragma once

#include "passes/math/format.hpp"

namespace weft::passes::math {

/// expm1(x) = x + x^2 P(x) for |x| <= 0.347. Error 2^-26.2 and 2^-61.7.
inline constexpr Table<5, 11> exp_series{
    {0x1.fffffep-2, 0x1.5554bp-3, 0x1.555674p-5, 0x1.122818p-7, 0x1.6bebeep-10},
    {0x1p-1, 0x1.5555555555559p-3, 0x1.555555555553ep-5, 0x1.111111110f69ep-7, 0x1.6c16c16c1f19dp-10,
     0x1.a01a01afef0f9p-13, 0x1.a01a017b8a8c6p-16, 0x1.71ddf832dcc89p-19, 0x1.27e5366b9de98p-22, 0x1.af5f051b8d8f7p-26,
     0x1.1ee888cb1bdadp-29}};

/// log1p(x) = x + x^2 P(x) for 1 + x from sqrt(1/2) to sqrt(2). Error 2^-27.9.
inline constexpr Table<9, 0> log_series{{-0x1.fffff8p-2, 0x1.55555p-2, -0x1.000426p-2, 0x1.99a3e8p-3, -0x1.542742p-3,
                                         0x1.227262p-3, -0x1.0f39dp-3, 0x1.084436p-3, -0x1.3818ccp-4},
                                        {}};

/// atanh(x) = x + x^3 P(x^2) for |x| <= 0.1716. Error 2^-59.5.
inline constexpr Table<0, 7> atanh_series{
    {},
    {0x1.5555555555592p-2, 0x1.999999997fe19p-3, 0x1.24924941ed033p-3, 0x1.c71c520bbcdcap-4, 0x1.74663e9d6281cp-4,
     0x1.39a1bd7d589e7p-4, 0x1.2f0575c2b7a16p-4}};

/// atanh(x) = x + x^3 / 3 + x^5 P(x^2) for |x| <= 0.1716. Error 2^-36.8 and 2^-73.5.
inline constexpr Table<3, 8> atanh_tail{
    {0x1.999ap-3, 0x1.24528cp-3, 0x1.df9f3ep-4},
    {0x1.9999999999996p-3, 0x1.249249249303dp-3, 0x1.c71c71c57f74dp-4, 0x1.745d1832c7acdp-4, 0x1.3b136296daec5p-4,
     0x1.1120ba520ce6cp-4, 0x1.de32b22f249f6p-5, 0x1.eb1754e3c1de3p-5}};

/// sin(x) = x + x^3 P(x^2) for |x| <= 0.8. Error 2^-27.8 and 2^-57.6.
inline constexpr Table<3, 6> sin_series{{-0x1.555544p-3, 0x1.11067ap-7, -0x1.99024cp-13},
                                        {-0x1.5555555555545p-3, 0x1.111111110f2afp-7, -0x1.a01a019b5651bp-13,
                                         0x1.71de34d40f06ep-19, -0x1.ae5de55294a47p-26, 0x1.5d6d7613c46e4p-33}};

/// cos(x) = 1 + x^2 P(x^2) for |x| <= 0.8. Error 2^-33.6 and 2^-64.0.
inline constexpr Table<4, 7> cos_series{{-0x1p-1, 0x1.55553ap-5, -0x1.6c06cap-10, 0x1.98d27ep-16},
                                        {-0x1p-1, 0x1.5555555555532p-5, -0x1.6c16c16c131b2p-10, 0x1.a01a019a62a2ap-16,
                                         -0x1.27e4f6a961f87p-22, 0x1.1ee91b1433fbbp-29, -0x1.8f4d490faa871p-37}};

/// asin(x) = x + x^3 P(x^2) for |x| <= 0.5. Error 2^-27.6 and 2^-55.9.
inline constexpr Table<5, 12> asin_series{
    {0x1.5555c8p-3, 0x1.3301e4p-4, 0x1.747e42p-5, 0x1.8c28a2p-6, 0x1.596cccp-5},
    {0x1.555555555539p-3, 0x1.333333336e7dbp-4, 0x1.6db6db427bb57p-5, 0x1.f1c72c38a360dp-6, 0x1.6e89f446e5173p-6,
     0x1.1c6be14d9073ep-6, 0x1.c6fdc7d26c963p-7, 0x1.8ec2d796088b2p-7, 0x1.abd087d61c80cp-8, 0x1.3ff3e83935393p-6,
     -0x1.09d2064ff3eeap-6, 0x1.056d0cb5fd359p-5}};

/// atan(x) = x + x^3 P(x^2) for |x| <= 1. Error 2^-25.8 and 2^-57.6.
inline constexpr Table<8, 20> atan_series{
    {-0x1.5554dcp-2, 0x1.9978f4p-3, -0x1.230aep-3, 0x1.b4e154p-4, -0x1.35571p-4, 0x1.61feb2p-5, -0x1.0c2d22p-6,
     0x1.7ed452p-9},
    {-0x1.5555555555526p-2, 0x1.999999999554dp-3,  -0x1.249249237e353p-3, 0x1.c71c717f9826fp-4,
     -0x1.745d11ab2ca84p-4, 0x1.3b1366786961dp-4,  -0x1.110e502f3f699p-4, 0x1.e1bb9beb36dbcp-5,
     -0x1.ae5e47920f035p-5, 0x1.82da4ede20dccp-5,  -0x1.59a2ae1eda1e3p-5, 0x1.2c2bd2c8b877fp-5,
     -0x1.e9f26326ff1c2p-6, 0x1.6833c649c27ffp-6,  -0x1.c77f7c457db64p-7, 0x1.d7a2ddc7bfd08p-8,
     -0x1.7a2365bb56a26p-9, 0x1.b3dc5a2deec8cp-11, -0x1.3f1ca47eb02cp-13, 0x1.bbc58ab509accp-17}};

/// cbrt(1 + x) = P(x), as a first guess, for 1 + x from sqrt(1/2) to sqrt(2). Error 2^-16.7 and 2^-16.7.
inline constexpr Table<5, 5> cbrt_series{
    {0x1.000048p+0, 0x1.5536e8p-2, -0x1.c8e61p-4, 0x1.0d7448p-4, -0x1.35862ep-5},
    {0x1.00004756b56fap+0, 0x1.5536e89dd0cbep-2, -0x1.c8e610a99a0a5p-4, 0x1.0d74485414124p-4, -0x1.35862ed2b9a5ap-5}};

/// erf(x) = x + x P(x^2) for |x| <= 1. Error 2^-29.6 and 2^-56.9.
inline constexpr Table<7, 12> erf_series{
    {0x1.06eba8p-3, -0x1.81273ep-2, 0x1.ce2cf8p-4, -0x1.b7f90cp-6, 0x1.5405bp-8, -0x1.a3f6f8p-11, 0x1.496a22p-14},
    {0x1.06eba8214db68p-3, -0x1.812746b0379bdp-2, 0x1.ce2f21a040d16p-4, -0x1.b82ce311fa96p-6, 0x1.565bccf92b798p-8,
     -0x1.c02db03de2843p-11, 0x1.f9a2baaa14055p-14, -0x1.f4ca4d7ffadd9p-17, 0x1.b97fd47e89fa3p-20,
     -0x1.5c072adbea953p-23, 0x1.d71b29ee45233p-27, -0x1.abae980cc3598p-31}};

/// erfc(1 + x) = exp(P(x)) until erf rounds to 1, to an absolute error. Error 2^-29.9 and 2^-57.1.
inline constexpr Table<7, 18> erfc_series{
    {-0x1.d97fcp+0, -0x1.51c9aap+1, -0x1.afad34p-1, -0x1.53f93cp-5, 0x1.441ab8p-7, -0x1.deb726p-10, 0x1.852c04p-13},
    {-0x1.d97fbf27aa2a1p+0, -0x1.51c9b0006c21ap+1, -0x1.afabc11a2afdbp-1, -0x1.5477f099b6a33p-5, 0x1.48c9d37fbbc2fp-7,
     -0x1.033f5a125a61bp-9, 0x1.f1b04a6504694p-13, 0x1.b92ddd37dc7fdp-16, -0x1.c852b1927d777p-16, 0x1.44847a23b4e3fp-17,
     -0x1.1e24d08b1b1e6p-19, 0x1.b7d3b1ecebacp-23, 0x1.f252424a8993ap-25, -0x1.1ed47897b9cbp-25, 0x1.24b3f4267a751p-27,
     -0x1.6a972ffd38a94p-30, 0x1.0665af13775d8p-33, -0x1.5656723a23227p-38}};

/// erfc(x) = exp(-x^2) (1 + P(t)) / (1 + 2 x) for x >= 0.5, where t = (x - 3) / (x + 3). Error 2^-28.3 and 2^-57.7.
inline constexpr Table<10, 22> erfc_tail{
    {0x1.03148cp-2, -0x1.15c07cp-3, -0x1.85a15cp-5, 0x1.09820ap-3, -0x1.e88bf4p-4, 0x1.17e9e6p-4, -0x1.854d34p-6,
     0x1.39752ep-9, 0x1.e002f8p-10, -0x1.16d918p-11},
    {0x1.03148b5f9261dp-2,  -0x1.15c084bb9e8f8p-3,  -0x1.85a15c58aa569p-5,  0x1.098366a5b494fp-3,
     -0x1.e88b803a4a13ep-4, 0x1.17ca2877e3e9ep-4,   -0x1.8574c40b67f55p-6,  0x1.4b884e6302065p-9,
     0x1.ef1bdce4b4b91p-10, -0x1.98db56105aff1p-11, -0x1.b9123b60ab26p-14,  0x1.065ab2ee38538p-13,
     0x1.4c0fe3ded05b1p-18, -0x1.514a4ed280103p-16, -0x1.85d7afc15caap-21,  0x1.d32bd1522f5fdp-19,
     0x1.70a4e75de58fcp-22, -0x1.515741b2a4ea9p-21, -0x1.026ea4bbe4863p-23, 0x1.da1237a6519cfp-24,
     0x1.80ee3bcd9c70bp-26, -0x1.ff13a19daa0c1p-27}};

/// log(2). An exponent times the first part is exact.
inline constexpr Table<2, 2> ln2_parts{{0x1.62e4p-1, 0x1.7f7d1cp-20}, {0x1.62e42fefa38p-1, 0x1.ef35793c7673p-45}};

/// log10(2), likewise.
inline constexpr Table<2, 2> log10_2_parts{{0x1.3442p-2, -0x1.95ec1p-19}, {0x1.34413509f78p-2, 0x1.fef311f12b358p-46}};

/// log2(e).
inline constexpr Table<2, 2> log2_e_parts{{0x1.715476p+0, 0x1.4ae0cp-26},
                                          {0x1.71547652b82fep+0, 0x1.777d0ffda0d24p-56}};

/// log10(e).
inline constexpr Table<2, 2> log10_e_parts{{0x1.bcb7b2p-2, -0x1.5b235ep-27},
                                           {0x1.bcb7b1526e50ep-2, 0x1.95355baaafad3p-57}};

/// 1 / 3.
inline constexpr Table<2, 2> third_parts{{0x1.555556p-2, -0x1.555556p-27},
                                         {0x1.5555555555555p-2, 0x1.5555555555555p-56}};

/// pi / 2.
inline constexpr Table<3, 3> half_pi_parts{{0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50},
                                           {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110}};

/// pi / 2, for exact products with integers to 2^8 and 2^20.
inline constexpr Table<4, 4> half_pi_short_parts{
    {0x1.922p+0, -0x1.2aeep-18, -0x1.e974p-35, 0x1.1a6264p-54},
    {0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69, 0x1.b839a252049c1p-104}};

/// The bits of 2 / pi, after 64 zeros before the point.
inline constexpr std::array<std::uint32_t, 39> two_over_pi_words{
    0x00000000, 0x00000000, 0xA2F9836E, 0x4E441529, 0xFC2757D1, 0xF534DDC0, 0xDB629599, 0x3C439041,
    0xFE5163AB, 0xDEBBC561, 0xB7246E3A, 0x424DD2E0, 0x06492EEA, 0x09D1921C, 0xFE1DEB1C, 0xB129A73E,
    0xE88235F5, 0x2EBB4484, 0xE99C7026, 0xB45F7E41, 0x3991D639, 0x835339F4, 0x9C845F8B, 0xBDF9283B,
    0x1FF897FF, 0xDE05980F, 0xEF2F118B, 0x5A0A6D1F, 0x6D367ECF, 0x27CB09B7, 0x4F463F66, 0x9E5FEA2D,
    0x7527BAC7, 0xEBE5F17B, 0x3D0739F7, 0x8A5292EA, 0x6BFB5FB1, 0x1F8D5D08, 0x56033046};

}  // namespace weft::passes::math
