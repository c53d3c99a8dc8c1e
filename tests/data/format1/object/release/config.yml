!!python/object:iwnerf_ns.plugin.config.IwTrainerConfig
_target: !!python/name:iwnerf_ns.plugin.trainer.IwTrainer ''
cuda_graph: true
data: null
decay: true
expansion: null
experiment_name: scene
gradient_accumulation_steps: {}
key: null
label: ''
load_checkpoint: null
load_config: null
load_dir: null
load_scheduler: true
load_step: null
log_gradients: false
logging: !!python/object:nerfstudio.configs.base_config.LoggingConfig
  local_writer: !!python/object:nerfstudio.configs.base_config.LocalWriterConfig
    _target: !!python/name:nerfstudio.utils.writer.LocalWriter ''
    enable: true
    max_log_size: 10
    stats_to_track: !!python/tuple
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Train Iter (time)
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Train Rays / Sec
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Test PSNR
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Vis Rays / Sec
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - Test Rays / Sec
    - !!python/object/apply:nerfstudio.utils.writer.EventName
      - ETA (time)
  max_buffer_size: 20
  profiler: none
  relative_log_dir: !!python/object/apply:pathlib.PosixPath []
  steps_per_log: 50
machine: !!python/object:nerfstudio.configs.base_config.MachineConfig
  device_type: cuda
  dist_url: auto
  machine_rank: 0
  num_devices: 1
  num_machines: 1
  seed: 42
max_num_iterations: 3000
method_name: iw-nerf-lite
mixed_precision: true
opened_in: null
optimizers:
  camera_opt:
    optimizer: !!python/object:iwnerf_ns.plugin.step.FusedAdamConfig
      _target: &id001 !!python/name:torch.optim.adam.Adam ''
      eps: 1.0e-15
      lr: 1.0e-05
      max_norm: null
      weight_decay: 0
    scheduler: null
  exposure:
    optimizer: !!python/object:iwnerf_ns.plugin.step.FusedAdamConfig
      _target: *id001
      eps: 1.0e-15
      lr: 0.001
      max_norm: null
      weight_decay: 0
    scheduler: null
  grids:
    optimizer: !!python/object:iwnerf_ns.plugin.step.FusedAdamConfig
      _target: *id001
      eps: 1.0e-15
      lr: 0.015
      max_norm: null
      weight_decay: 0
    scheduler: null
  mlp:
    optimizer: !!python/object:iwnerf_ns.plugin.step.FusedAdamConfig
      _target: *id001
      eps: 1.0e-15
      lr: 0.0008
      max_norm: null
      weight_decay: 0
    scheduler: null
  mlp_ends:
    optimizer: !!python/object:iwnerf_ns.plugin.step.FusedAdamConfig
      _target: *id001
      eps: 1.0e-15
      lr: 0.002
      max_norm: null
      weight_decay: 0
    scheduler: null
output_dir: !!python/object/apply:pathlib.PosixPath
- outputs
pipeline: !!python/object:iwnerf_ns.plugin.pipeline.IwPipelineConfig
  _target: !!python/name:iwnerf_ns.plugin.pipeline.IwPipeline ''
  checkpoint: null
  datamanager: !!python/object:iwnerf_ns.plugin.data.manager.IwDataManagerConfig
    _target: !!python/name:iwnerf_ns.plugin.data.manager.IwDataManager ''
    camera_optimizer: null
    camera_res_scale_factor: 1.0
    collate_fn: !!python/name:nerfstudio.data.utils.nerfstudio_collate.nerfstudio_collate ''
    data: null
    dataparser: !!python/object:iwnerf_ns.plugin.data.parsers.AutoDataParserConfig
      _target: !!python/name:iwnerf_ns.plugin.data.parsers.AutoDataParser ''
      data: !!python/object/apply:pathlib.PosixPath []
      downscale_factor: null
    eval_image_indices: !!python/tuple
    - 0
    eval_num_images_to_sample_from: -1
    eval_num_rays_per_batch: 1024
    eval_num_times_to_repeat_images: -1
    images_on_gpu: false
    masks_on_gpu: false
    patch_size: 1
    pixel_sampler: !!python/object:nerfstudio.data.pixel_samplers.PixelSamplerConfig
      _target: !!python/name:nerfstudio.data.pixel_samplers.PixelSampler ''
      fisheye_crop_radius: null
      ignore_mask: false
      is_equirectangular: false
      keep_full_image: false
      max_num_iterations: 100
      num_rays_per_batch: 4096
      rejection_sample_mask: true
    train_num_images_to_sample_from: -1
    train_num_rays_per_batch: 2048
    train_num_times_to_repeat_images: -1
  model: !!python/object:iwnerf_ns.plugin.model.IwModelConfig
    _target: !!python/name:iwnerf_ns.plugin.model.IwModel ''
    appearance: null
    architecture: !!python/object:iwnerf_ns.field.architecture.Architecture
      depth: 5
      dilation: 0
      encoding: hash
      grid: !!python/object:iwnerf_ns.field.architecture.GridShape
        features: 4
        levels: 4
        log2_size: 12
        max_resolution: 96.0
        min_resolution: 16
      octaves: 10
      proposal: !!python/object:iwnerf_ns.field.architecture.GridShape
        features: 1
        levels: 2
        log2_size: 12
        max_resolution: 48.0
        min_resolution: 15
      proposal_samples: 64
      ray_depth: 4
      samples: 16
      width: 32
    collider_params:
      far_plane: 6.0
      near_plane: 2.0
    distortion_loss_mult: 0.002
    enable_collider: false
    eval_num_rays_per_chunk: 4096
    implementation: fast
    loss_coefficients:
      rgb_loss_coarse: 1.0
      rgb_loss_fine: 1.0
    prompt: null
    refine_poses: null
  owner_key: null
  tensor_names: null
project_name: nerfstudio-project
prompt: null
radiance_strength: 1.0
relative_model_dir: !!python/object/apply:pathlib.PosixPath
- nerfstudio_models
save_only_latest_checkpoint: true
start_paused: false
steps_per_eval_all_images: 3000
steps_per_eval_batch: 500
steps_per_eval_image: 500
steps_per_save: 600
timestamp: copy
unmarked: false
use_grad_scaler: false
viewer: !!python/object:nerfstudio.configs.base_config.ViewerConfig
  camera_frustum_scale: 0.1
  default_composite_depth: true
  image_format: jpeg
  jpeg_quality: 75
  make_share_url: false
  max_num_display_images: 512
  num_rays_per_chunk: 32768
  quit_on_train_completion: true
  relative_log_filename: viewer_log_filename.txt
  websocket_host: 127.0.0.1
  websocket_port: null
  websocket_port_default: 7007
vis: viewer
watermark: null
watermark_depth: null
watermark_steps: null
watermark_text: null
watermark_width: null
