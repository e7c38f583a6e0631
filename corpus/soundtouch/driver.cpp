// Changes the tempo and pitch of mono, stereo and three-channel audio, and finds its beat.
#include "BPMDetect.h"
#include "RateTransposer.h"
#include "SoundTouch.h"
#include "common/inputs.h"

using namespace soundtouch;

enum { RATE = 22050, BLOCK = 1000, FRAMES = 300 * BLOCK };
static int16_t audio[3 * FRAMES];
static float samples[3 * FRAMES];

static void stretch(int channels, TransposerBase::ALGORITHM algorithm, int frames, bool quick) {
  float block[3 * BLOCK];
  TransposerBase::setAlgorithm(algorithm);
  SoundTouch touch;
  touch.setSampleRate(RATE);
  touch.setChannels(channels);
  touch.setTempo(0.9);
  touch.setPitch(quick ? 0.8 : 1.2);
  touch.setSetting(SETTING_USE_QUICKSEEK, quick);
  touch.setSetting(SETTING_AA_FILTER_LENGTH, 32);
  for (int at = 0; at < frames; at += BLOCK) {
    touch.putSamples(samples + at * channels, BLOCK);
    while (unsigned count = touch.receiveSamples(block, BLOCK))
      checksum_bytes(block, count * channels * sizeof(float));
  }
}

int main() {
  for (int channels = 1; channels <= 3; channels++) {
    fill_audio(audio, FRAMES, channels);
    for (int at = 0; at < FRAMES * channels; at++)
      samples[at] = audio[at] / 32768.0f;
    for (int round = 0; round < 10; round++)
      stretch(channels, round % 2 ? TransposerBase::LINEAR : TransposerBase::CUBIC,
              channels < 3 ? FRAMES : FRAMES / 4, round < 9);
    // This interpolator takes at most two channels.
    if (channels < 3)
      stretch(channels, TransposerBase::SHANNON, FRAMES / 4, true);
    BPMDetect beats(channels, RATE);
    beats.inputSamples(samples, FRAMES);
    checksum_double(beats.getBpm());
    print_checksum("audio");
  }
}
