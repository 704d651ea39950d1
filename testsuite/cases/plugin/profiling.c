/* A profiling tool sees a construct's allocation, copies and launch, in order and with their sizes. */
#include <acc_prof.h>
#include <assert.h>
#include <stdio.h>

static void on_data(acc_prof_info *info, acc_event_info *event, acc_api_info *api) {
  assert(info->event_type == event->event_type && api->device_api == acc_device_api_cuda);
  assert(event->data_event.valid_bytes == sizeof event->data_event && event->data_event.device_ptr);
  size_t bytes = event->data_event.bytes;
  if (event->event_type == acc_ev_alloc) puts("alloc");
  if (event->event_type == acc_ev_free) puts("free");
  if (event->event_type == acc_ev_enqueue_upload_end) printf("upload %zu\n", bytes);
  if (event->event_type == acc_ev_enqueue_download_start) printf("download %zu\n", bytes);
}

static void on_launch(acc_prof_info *info, acc_event_info *event, acc_api_info *api) {
  acc_launch_event_info *launch = &event->launch_event;
  if (event->event_type == acc_ev_enqueue_launch_start) {
    launch->tool_info = "kept";
  } else {
    printf("launch %s %zu %zu %zu %s\n", launch->kernel_name, launch->num_gangs, launch->num_workers,
           launch->vector_length, (char *)launch->tool_info);
  }
}

int main(void) {
  static int a[10000];
  acc_event_t data_events[] = {acc_ev_alloc, acc_ev_free, acc_ev_enqueue_upload_end, acc_ev_enqueue_download_start};
  for (int i = 0; i < 4; i++) acc_prof_register(data_events[i], on_data, acc_reg);
  acc_prof_register(acc_ev_enqueue_launch_start, on_launch, acc_reg);
  acc_prof_register(acc_ev_enqueue_launch_end, on_launch, acc_reg);
#pragma acc parallel loop gang worker vector copy(a) num_gangs(3) num_workers(2)
  for (int i = 0; i < 10000; i++) a[i] += i;
  assert(a[9999] == 9999);
}
