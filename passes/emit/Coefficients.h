// Written by fit_coefficients.py. Polynomials start at the constant term; errors are relative.
#pragma once

#include <array>
#include <cstdint>

namespace tj::emit {

// NOLINTBEGIN(modernize-use-std-numbers)
/// exp(r) = 1 + r P(r), to 9.2e-08.
constexpr std::array kExp32{0x1.fffff6p-1, 0x1.fffdc2p-2, 0x1.555a7ap-3, 0x1.573b96p-5, 0x1.0fa432p-7};
/// exp(r) = 1 + r P(r), to 4.0e-18.
constexpr std::array kExp64{0x1.000000p+0,         0x1.000000000000bp-1,  0x1.5555555555514p-3,  0x1.555555555026dp-5,
                            0x1.111111112179cp-7,  0x1.6c16c1853dac4p-10, 0x1.a01a014b3fe46p-13, 0x1.a019978a4edb3p-16,
                            0x1.71dedd682502cp-19, 0x1.28af828f2f5f3p-22, 0x1.adef7cd12dd26p-26};
/// expm1(r) = r + r^2 P(r), to 1.4e-08.
constexpr std::array kExpm1Of32{0x1.fffffep-2, 0x1.5554b0p-3, 0x1.555718p-5, 0x1.1227b8p-7, 0x1.6b7184p-10};
/// expm1(r) = r + r^2 P(r), to 3.0e-19.
constexpr std::array kExpm1Of64{0x1.000000p-1,         0x1.5555555555559p-3,  0x1.555555555554dp-5,
                                0x1.111111110f64ap-7,  0x1.6c16c16c1ab05p-10, 0x1.a01a01b00aeedp-13,
                                0x1.a01a018e0f2e6p-16, 0x1.71ddf7f644f22p-19, 0x1.27e5132dc886cp-22,
                                0x1.af5f61b473777p-26, 0x1.1f1a61b108898p-29};
/// exp(r) = 1 + r P(r), to 4.7e-11.
constexpr std::array kShortExp64{0x1.00000000e7389p+0, 0x1.00000042ab0a5p-1, 0x1.5555534dcbfa0p-3,
                                 0x1.555480e514cffp-5, 0x1.11130d03396aap-7, 0x1.6d961a563bf79p-10,
                                 0x1.9e8e0935510b4p-13};
/// tanh(r) = r + r^3 P(r^2), to 5.5e-08.
constexpr std::array kTanh32{-0x1.554fecp-2, 0x1.0c8046p-3};
/// tanh(r) = r + r^3 P(r^2), to 4.1e-18.
constexpr std::array kTanh64{-0x1.55555555554bbp-2, 0x1.11111110e056cp-3,  -0x1.ba1ba1160b430p-5,
                             0x1.664ec9678d76bp-6,  -0x1.223c55ce16f78p-7, 0x1.c37dda940d4bdp-9};
/// ln 2 in pieces; the first has an exact product with an exponent.
constexpr std::array kLn2Of32{0x1.62e400p-1, 0x1.7f7d1cp-20};
/// The same for f64.
constexpr std::array kLn2Of64{0x1.62e42fefa4000p-1, -0x1.8432a1b0e2634p-43};

/// log(1 + f) = f + f^2 P(f), to 3.0e-08.
constexpr std::array kLog32{-0x1.fffffap-2, 0x1.5556f4p-2, -0x1.0004b2p-2, 0x1.98d2b8p-3,
                            -0x1.535998p-3, 0x1.318200p-3, -0x1.2519c0p-3, 0x1.660920p-4};
/// 2 atanh(s) = 2 s + s^3 P(s^2), to 1.2e-18.
constexpr std::array kAtanh64{0x1.5555555555592p-1, 0x1.999999997ff2bp-2, 0x1.24924941dffbcp-2, 0x1.c71c52158722cp-3,
                              0x1.74663caba2a16p-3, 0x1.39a1ef756315dp-3, 0x1.2f037760004bfp-3};
/// 2 atanh(s) = 2 s + s^3 P(s^2), to 4.8e-12.
constexpr std::array kShortAtanh64{0x1.555554fd9b16bp-1, 0x1.999a7a8d1eba2p-2, 0x1.2438d7223fffap-2,
                                   0x1.e2f6724ac5425p-3};
/// 2 atanh(s) = 2 s + 2/3 s^3 + s^5 P(s^2), to 7.7e-23.
constexpr std::array kLongAtanh64{0x1.9999999999996p-2, 0x1.2492492492f47p-2, 0x1.c71c71c598461p-3,
                                  0x1.745d182868214p-3, 0x1.3b13650ba4bb6p-3, 0x1.112065246c4acp-3,
                                  0x1.de3f031f40564p-4, 0x1.eab8f0257f054p-4};
/// 2/3 in two pieces.
constexpr std::array kTwoThirds{0x1.5555555555555p-1, 0x1.5555555555555p-55};

/// erfc(x) = 2^(x P(x)) up to 4, to 3.8e-08.
constexpr std::array kErfc32{-0x1.a0be84p+0,  -0x1.d63e60p-1,  -0x1.2fc384p-3, 0x1.c85c58p-6,
                             -0x1.18dc2ep-12, -0x1.deb5d2p-10, 0x1.23d50ep-11, -0x1.f46a3cp-15};
/// 2^r - 1 = r P(r), to 1.4e-08.
constexpr std::array kExp2m1Of32{0x1.62e430p-1, 0x1.ebfbdep-3,  0x1.c6af9cp-5,
                                 0x1.3b2c50p-7, 0x1.5ef62ep-10, 0x1.42835cp-13};
/// erf(x) = x + x P(x^2) up to 1, to 1.5e-17.
constexpr std::array kErfNear64{0x1.06eba8214db68p-3,   -0x1.812746b0379b5p-2,  0x1.ce2f21a040b00p-4,
                                -0x1.b82ce311f6fa2p-6,  0x1.565bccf9069e9p-8,   -0x1.c02db03fa5e92p-11,
                                0x1.f9a2bb43d0b4dp-14,  -0x1.f4ca5b35d373cp-17, 0x1.b9807a4697e1fp-20,
                                -0x1.5c0ba53873d55p-23, 0x1.d73ca66decf1fp-27,  -0x1.ac17df4fdcaa8p-31};
/// erfc(1 + t) = exp(P(t)) up to 6, to 3.2e-17.
constexpr std::array kErfFar64{
    -0x1.d97fbf27aa2a2p+0,  -0x1.51c9b0006c1a4p+1, -0x1.afabc11a3134ep-1, -0x1.5477f0919800fp-5,  0x1.48c9d2236167cp-7,
    -0x1.033f378e64222p-9,  0x1.f1a77f18d7a97p-13, 0x1.b9f06072399bcp-16, -0x1.c9cc80f1f5af2p-16, 0x1.48a342b04e4f2p-17,
    -0x1.2ee5820cc7c9ap-19, 0x1.3f95e5d7659d3p-22, 0x1.087d02ab271dbp-27, -0x1.da0199bf3b252p-27, 0x1.b6a81ecca0b85p-29,
    -0x1.8dd6273b83894p-32, 0x1.317699199ed22p-36};

/// sin(r) = r + r^3 P(r^2), to 4.3e-09.
constexpr std::array kSin32{-0x1.555544p-3, 0x1.1106b0p-7, -0x1.99100cp-13};
/// sin(r) = r + r^3 P(r^2), to 4.6e-18.
constexpr std::array kSin64{-0x1.5555555555546p-3, 0x1.111111110f3a9p-7,   -0x1.a01a019b6eefcp-13,
                            0x1.71de34e53182cp-19, -0x1.ae5df03325f8dp-26, 0x1.5d7007146263ep-33};
/// cos(r) = 1 + r^2 P(r^2), to 1.3e-10.
constexpr std::array kCos32{-0x1.000000p-1, 0x1.55554ap-5, -0x1.6c0c06p-10, 0x1.99d732p-16};
/// cos(r) = 1 + r^2 P(r^2), to 6.5e-20.
constexpr std::array kCos64{-0x1.000000p-1,        0x1.5555555555549p-5,   -0x1.6c16c16c14b95p-10,
                            0x1.a01a019c1a774p-16, -0x1.27e4f79a6d9e5p-22, 0x1.1ee99ed2b58ccp-29,
                            -0x1.8f86218899ac7p-37};
/// atan(t) = t + t^3 P(t^2), to 1.5e-08.
constexpr std::array kAtan32{-0x1.5554e6p-2, 0x1.997aeap-3, -0x1.231bcap-3, 0x1.b56bc4p-4,
                             -0x1.36862ap-4, 0x1.64d822p-5, -0x1.0fbae2p-6, 0x1.860274p-9};
/// atan(t) = t + t^3 P(t^2), to 4.1e-18.
constexpr std::array kAtan64{
    -0x1.555555555552ap-2, 0x1.9999999995af0p-3,  -0x1.24924923924f5p-3, 0x1.c71c71842b4d0p-4,   -0x1.745d11fb60722p-4,
    0x1.3b136a19244c1p-4,  -0x1.110e6d9e728c1p-4, 0x1.e1bcf81bc5e72p-5,  -0x1.ae644e8089c53p-5,  0x1.82eeb20a1be7cp-5,
    -0x1.59d7f6a719f44p-5, 0x1.2c981f4a2ef6cp-5,  -0x1.eb4930ec352a5p-6, 0x1.69d875d23d345p-6,   -0x1.ca977a8609f1ap-7,
    0x1.dc04337009358p-8,  -0x1.7ea60e0a5cdd2p-9, 0x1.ba3c25b8c8efcp-11, -0x1.44a34db43af54p-13, 0x1.c4a1f5822606fp-17};
/// pi/2 in pieces, for use with fused multiply-add.
constexpr std::array kHalfPi32{0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50};
/// The same for f64.
constexpr std::array kHalfPi64{0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};
/// pi/2 in pieces with exact products, up to 2^13.
constexpr std::array kShortHalfPi32{0x1.920000p+0, 0x1.fb4000p-12, 0x1.444000p-24, 0x1.68c000p-39, 0x1.1a6264p-54};
/// The same for f64, up to 2^20.
constexpr std::array kShortHalfPi64{0x1.921fb54400000p+0, 0x1.0b4611a600000p-34, 0x1.3198a2e000000p-69,
                                    0x1.b839a252049c1p-104};
/// The bits of 2/pi, with one word before the point.
constexpr std::array<std::uint64_t, 20> kTwoOverPi{
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
    0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41,
    0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d, 0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};

// NOLINTEND(modernize-use-std-numbers)

} // namespace tj::emit
