// Resamples, cancels echo and removes noise with SpeexDSP.
#include "common/inputs.h"
#include "speex/speex_echo.h"
#include "speex/speex_preprocess.h"
#include "speex/speex_resampler.h"

enum { FRAME = 160, FRAMES = 200, RATE = 16000 };
static int16_t played[FRAME * FRAMES], heard[FRAME * FRAMES], out[4 * FRAME];

static void resample(const char *label, int frames, int rate, int quality) {
  SpeexResamplerState *resampler = speex_resampler_init(1, RATE, rate, quality, NULL);
  for (int i = 0; i < frames; i++) {
    spx_uint32_t consumed = FRAME, produced = 4 * FRAME;
    speex_resampler_process_int(resampler, 0, played + i % FRAMES * FRAME, &consumed, out,
                                &produced);
    checksum_bytes(out, produced * sizeof *out);
  }
  speex_resampler_destroy(resampler);
  print_checksum(label);
}

static void cancel_echo(const char *label, int frames) {
  SpeexEchoState *echo = speex_echo_state_init(FRAME, 12 * FRAME);
  for (int i = 0; i < frames; i++) {
    speex_echo_cancellation(echo, heard + i % FRAMES * FRAME, played + i % FRAMES * FRAME, out);
    checksum_bytes(out, FRAME * sizeof *out);
  }
  speex_echo_state_destroy(echo);
  print_checksum(label);
}

static void denoise(const char *label, int frames) {
  SpeexPreprocessState *state = speex_preprocess_state_init(FRAME, RATE);
  spx_int32_t on = 1;
  speex_preprocess_ctl(state, SPEEX_PREPROCESS_SET_AGC, &on);
  for (int i = 0; i < frames; i++) {
    memcpy(out, heard + i % FRAMES * FRAME, FRAME * sizeof *out);
    speex_preprocess_run(state, out);
    checksum_bytes(out, FRAME * sizeof *out);
  }
  speex_preprocess_state_destroy(state);
  print_checksum(label);
}

int main(void) {
  fill_audio(played, FRAME * FRAMES, 1);
  for (int i = 300; i < FRAME * FRAMES; i++)
    heard[i] = played[i - 40] / 2 - played[i - 300] / 5 + (int)random_below(100) - 50;
  resample("direct", 2900, 48000, 4);
  resample("direct, precise", 4900, 8000, 10);
  resample("interpolated", 1200, 44100, 3);
  resample("interpolated, precise", 920, 11025, 9);
  cancel_echo("echo", 12000);
  denoise("noise", 14000);
  return 0;
}
