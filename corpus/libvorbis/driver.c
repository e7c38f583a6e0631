// Encodes generated stereo sound to Ogg Vorbis pages, and decodes them.
#include "common/inputs.h"
#include "vorbis/vorbisenc.h"
#include <stdlib.h>

enum { CHUNK = 1024, FRAMES = 480 * CHUNK, RATE = 44100, HEADERS = 3 };
static int16_t sound[2 * FRAMES];
static char file[1 << 20];
static size_t file_size;

static void write_pages(ogg_stream_state *stream) {
  ogg_page page;
  while (ogg_stream_pageout(stream, &page)) {
    memcpy(file + file_size, page.header, page.header_len);
    file_size += page.header_len;
    memcpy(file + file_size, page.body, page.body_len);
    file_size += page.body_len;
  }
}

// A bit rate of zero selects encoding by quality.
static void encode(int frames, float quality, long bit_rate) {
  vorbis_info info;
  vorbis_comment comment;
  vorbis_dsp_state state;
  vorbis_block block;
  ogg_stream_state stream;
  ogg_packet packet, headers[HEADERS];
  vorbis_info_init(&info);
  if (bit_rate ? vorbis_encode_init(&info, 2, RATE, -1, bit_rate, -1)
               : vorbis_encode_init_vbr(&info, 2, RATE, quality))
    exit(1);
  vorbis_comment_init(&comment);
  vorbis_analysis_init(&state, &info);
  vorbis_block_init(&state, &block);
  ogg_stream_init(&stream, 1);
  vorbis_analysis_headerout(&state, &comment, headers, headers + 1, headers + 2);
  for (int i = 0; i < HEADERS; i++)
    ogg_stream_packetin(&stream, headers + i);
  file_size = 0;
  for (int at = 0; at <= frames; at += CHUNK) {
    int count = at < frames ? CHUNK : 0;
    float **channels = vorbis_analysis_buffer(&state, CHUNK);
    for (int i = 0; i < 2 * count; i++)
      channels[i % 2][i / 2] = sound[2 * at + i] / 32768.f;
    vorbis_analysis_wrote(&state, count);
    while (vorbis_analysis_blockout(&state, &block) == 1) {
      vorbis_analysis(&block, NULL);
      vorbis_bitrate_addblock(&block);
      while (vorbis_bitrate_flushpacket(&state, &packet))
        ogg_stream_packetin(&stream, &packet);
      write_pages(&stream);
    }
  }
  ogg_stream_clear(&stream);
  vorbis_block_clear(&block);
  vorbis_dsp_clear(&state);
  vorbis_comment_clear(&comment);
  vorbis_info_clear(&info);
  checksum_bytes(file, file_size);
  print_checksum("encoded");
}

static void decode(void) {
  vorbis_info info;
  vorbis_comment comment;
  vorbis_dsp_state state;
  vorbis_block block;
  ogg_sync_state sync;
  ogg_stream_state stream;
  ogg_page page;
  ogg_packet packet;
  vorbis_info_init(&info);
  vorbis_comment_init(&comment);
  ogg_sync_init(&sync);
  ogg_stream_init(&stream, 1);
  memcpy(ogg_sync_buffer(&sync, file_size), file, file_size);
  ogg_sync_wrote(&sync, file_size);
  while (ogg_sync_pageout(&sync, &page) == 1) {
    ogg_stream_pagein(&stream, &page);
    while (ogg_stream_packetout(&stream, &packet) == 1) {
      if (packet.packetno < HEADERS) {
        if (vorbis_synthesis_headerin(&info, &comment, &packet))
          exit(1);
        continue;
      }
      if (packet.packetno == HEADERS) {
        vorbis_synthesis_init(&state, &info);
        vorbis_block_init(&state, &block);
      }
      if (vorbis_synthesis(&block, &packet) || vorbis_synthesis_blockin(&state, &block))
        exit(1);
      float **channels;
      int count = vorbis_synthesis_pcmout(&state, &channels);
      for (int i = 0; count > 0 && i < 2; i++)
        checksum_bytes(channels[i], count * sizeof(float));
      vorbis_synthesis_read(&state, count);
    }
  }
  ogg_stream_clear(&stream);
  ogg_sync_clear(&sync);
  vorbis_block_clear(&block);
  vorbis_dsp_clear(&state);
  vorbis_comment_clear(&comment);
  vorbis_info_clear(&info);
  print_checksum("decoded");
}

int main(void) {
  fill_audio(sound, FRAMES, 2);
  encode(FRAMES / 4, 0, 128000);
  decode();
  for (int quality = 2; quality <= 8; quality += 6) {
    encode(FRAMES, quality / 10.f, 0);
    for (int i = 0; i < 3; i++)
      decode();
  }
  return 0;
}
