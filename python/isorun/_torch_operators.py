"""The ATen operators that the importer reads.

Generated from its registry, by `ISORUN_UPDATE_DOCS=1 build/release/test-bin/import_aten_test`.
"""

_NAMES = """
aten.__and__.Scalar aten.__and__.Tensor aten.__lshift__.Scalar aten.__lshift__.Tensor aten.__or__.Scalar
aten.__or__.Tensor aten.__rshift__.Scalar aten.__rshift__.Tensor aten.__xor__.Scalar aten.__xor__.Tensor
aten._adaptive_avg_pool2d.default aten._adaptive_avg_pool3d.default aten._assert_async.default aten._assert_async.msg
aten._assert_scalar.default aten._assert_tensor_metadata.default aten._batch_norm_no_update.default
aten._cdist_forward.default aten._conj.default aten._embedding_bag.default aten._embedding_bag_forward_only.default
aten._fft_c2c.default aten._fft_c2r.default aten._fft_r2c.default aten._fused_rms_norm.default aten._int_mm.default
aten._local_scalar_dense.default aten._log_softmax.default aten._native_batch_norm_legit.default
aten._native_batch_norm_legit.no_stats aten._native_batch_norm_legit_functional.default
aten._native_batch_norm_legit_no_training.default aten._native_multi_head_attention.default aten._pdist_forward.default
aten._safe_softmax.default aten._scaled_dot_product_cudnn_attention.default
aten._scaled_dot_product_efficient_attention.default aten._scaled_dot_product_flash_attention.default
aten._scaled_dot_product_flash_attention_for_cpu.default aten._softmax.default aten._to_copy.default
aten._transformer_encoder_layer_fwd.default aten._unsafe_index.Tensor aten._unsafe_index_put.default
aten._unsafe_view.default aten._upsample_bicubic2d_aa.default aten._upsample_bicubic2d_aa.vec
aten._upsample_bilinear2d_aa.default aten._upsample_bilinear2d_aa.vec aten._upsample_nearest_exact1d.default
aten._upsample_nearest_exact1d.vec aten._upsample_nearest_exact2d.default aten._upsample_nearest_exact2d.vec
aten._upsample_nearest_exact3d.default aten._upsample_nearest_exact3d.vec aten._weight_norm.default aten.abs.default
aten.acos.default aten.acosh.default aten.adaptive_avg_pool1d.default aten.adaptive_avg_pool2d.default
aten.adaptive_avg_pool3d.default aten.adaptive_max_pool1d.default aten.adaptive_max_pool2d.default
aten.adaptive_max_pool3d.default aten.add.Scalar aten.add.Tensor aten.addcdiv.default aten.addcmul.default
aten.addmm.default aten.addmv.default aten.alias.default aten.all.default aten.all.dim aten.all.dims
aten.alpha_dropout.default aten.amax.default aten.amin.default aten.angle.default aten.any.default aten.any.dim
aten.any.dims aten.arange.default aten.arange.start aten.arange.start_step aten.argmax.default aten.argmin.default
aten.argsort.default aten.argsort.stable aten.as_strided.default aten.as_strided_.default aten.asin.default
aten.asinh.default aten.atan.default aten.atan2.default aten.atanh.default aten.avg_pool1d.default
aten.avg_pool2d.default aten.avg_pool3d.default aten.baddbmm.default aten.batch_norm.default aten.bitwise_and.Scalar
aten.bitwise_and.Tensor aten.bitwise_left_shift.Tensor aten.bitwise_left_shift.Tensor_Scalar aten.bitwise_not.default
aten.bitwise_or.Scalar aten.bitwise_or.Tensor aten.bitwise_right_shift.Tensor aten.bitwise_right_shift.Tensor_Scalar
aten.bitwise_xor.Scalar aten.bitwise_xor.Tensor aten.bmm.default aten.broadcast_tensors.default
aten.broadcast_to.default aten.bucketize.Scalar aten.bucketize.Tensor aten.cat.default aten.cdist.default
aten.ceil.default aten.celu.default aten.chunk.default aten.clamp.Tensor aten.clamp.default aten.clamp_max.Tensor
aten.clamp_max.default aten.clamp_min.Tensor aten.clamp_min.default aten.clip.Tensor aten.clip.default
aten.clone.default aten.col2im.default aten.complex.default aten.concat.default aten.concatenate.default
aten.conj.default aten.constant_pad_nd.default aten.contiguous.default aten.conv1d.default aten.conv1d.padding
aten.conv2d.default aten.conv2d.padding aten.conv3d.default aten.conv3d.padding aten.conv_transpose1d.default
aten.conv_transpose2d.input aten.conv_transpose3d.input aten.convolution.default aten.copy.default aten.copysign.Scalar
aten.copysign.Tensor aten.cos.default aten.cosh.default aten.cumprod.default aten.cumsum.default aten.detach.default
aten.detach_.default aten.diagonal.default aten.diagonal_scatter.default aten.diff.default aten.digamma.default
aten.div.Scalar aten.div.Scalar_mode aten.div.Tensor aten.div.Tensor_mode aten.dot.default aten.dropout.default
aten.einsum.default aten.elu.default aten.embedding.default aten.embedding_bag.default aten.embedding_bag.padding_idx
aten.empty.memory_format aten.empty_like.default aten.empty_strided.default aten.eq.Scalar aten.eq.Tensor
aten.erf.default aten.erfc.default aten.erfinv.default aten.exp.default aten.exp2.default aten.expand.default
aten.expand_as.default aten.expm1.default aten.eye.default aten.eye.m aten.feature_alpha_dropout.default
aten.feature_dropout.default aten.fft_fft.default aten.fft_fft2.default aten.fft_fftn.default aten.fft_ifft.default
aten.fft_ifft2.default aten.fft_ifftn.default aten.fft_irfft.default aten.fft_irfft2.default aten.fft_irfftn.default
aten.fft_rfft.default aten.fft_rfft2.default aten.fft_rfftn.default aten.fill.Scalar aten.fill.Tensor
aten.flatten.using_ints aten.flip.default aten.floor.default aten.floor_divide.Scalar aten.floor_divide.default
aten.fmax.default aten.fmin.default aten.fmod.Scalar aten.fmod.Tensor aten.frac.default aten.full.default
aten.full_like.default aten.gather.default aten.ge.Scalar aten.ge.Tensor aten.gelu.default aten.ger.default
aten.glu.default aten.grid_sampler.default aten.grid_sampler_2d.default aten.grid_sampler_3d.default
aten.group_norm.default aten.gru.input aten.gt.Scalar aten.gt.Tensor aten.hardsigmoid.default aten.hardswish.default
aten.hardtanh.default aten.hypot.default aten.im2col.default aten.imag.default aten.index.Tensor aten.index_add.default
aten.index_copy.default aten.index_fill.int_Scalar aten.index_fill.int_Tensor aten.index_put.default
aten.index_reduce.default aten.index_select.default aten.instance_norm.default aten.is_nonzero.default
aten.isfinite.default aten.isinf.default aten.isnan.default aten.isneginf.default aten.isposinf.default
aten.item.default aten.layer_norm.default aten.le.Scalar aten.le.Tensor aten.leaky_relu.default aten.lerp.Scalar
aten.lerp.Tensor aten.lgamma.default aten.lift_fresh.default aten.lift_fresh_copy.default aten.linalg_matmul.default
aten.linalg_vector_norm.default aten.linear.default aten.linspace.default aten.log.default aten.log10.default
aten.log1p.default aten.log2.default aten.log_sigmoid.default aten.log_softmax.int aten.logical_and.default
aten.logical_not.default aten.logical_or.default aten.logical_xor.default aten.logsumexp.default aten.lstm.input
aten.lt.Scalar aten.lt.Tensor aten.mT.default aten.masked_fill.Scalar aten.masked_fill.Tensor
aten.masked_scatter.default aten.masked_select.default aten.matmul.default aten.max.default aten.max.dim aten.max.other
aten.max_pool1d.default aten.max_pool1d_with_indices.default aten.max_pool2d.default
aten.max_pool2d_with_indices.default aten.max_pool3d.default aten.max_pool3d_with_indices.default aten.maximum.default
aten.mean.default aten.mean.dim aten.meshgrid.default aten.meshgrid.indexing aten.min.default aten.min.dim
aten.min.other aten.minimum.default aten.mish.default aten.mm.default aten.moveaxis.int aten.moveaxis.intlist
aten.movedim.int aten.movedim.intlist aten.mul.Scalar aten.mul.Tensor aten.multiply.Scalar aten.multiply.Tensor
aten.mv.default aten.nan_to_num.default aten.narrow.default aten.native_batch_norm.default aten.native_dropout.default
aten.native_group_norm.default aten.native_layer_norm.default aten.ne.Scalar aten.ne.Tensor aten.neg.default
aten.new_empty.default aten.new_empty_strided.default aten.new_full.default aten.new_ones.default aten.new_zeros.default
aten.nonzero.default aten.nonzero_numpy.default aten.norm.Scalar aten.norm.ScalarOpt_dim aten.numpy_T.default
aten.one_hot.default aten.ones.default aten.ones_like.default aten.outer.default aten.pad.default aten.pdist.default
aten.permute.default aten.pixel_shuffle.default aten.pixel_unshuffle.default aten.polar.default aten.pow.Scalar
aten.pow.Tensor_Scalar aten.pow.Tensor_Tensor aten.prelu.default aten.prod.default aten.prod.dim_int aten.rand.default
aten.rand_like.default aten.randn.default aten.randn_like.default aten.randperm.default aten.real.default
aten.reciprocal.default aten.reflection_pad1d.default aten.reflection_pad2d.default aten.reflection_pad3d.default
aten.relu.default aten.relu6.default aten.remainder.Scalar aten.remainder.Scalar_Tensor aten.remainder.Tensor
aten.repeat.default aten.repeat_interleave.self_int aten.replication_pad1d.default aten.replication_pad2d.default
aten.replication_pad3d.default aten.reshape.default aten.reshape_as.default aten.resize.default aten.resize_.default
aten.resolve_conj.default aten.resolve_neg.default aten.rms_norm.default aten.rnn_relu.input aten.rnn_tanh.input
aten.roll.default aten.round.decimals aten.round.default aten.rsqrt.default aten.rsub.Scalar aten.rsub.Tensor
aten.scalar_tensor.default aten.scaled_dot_product_attention.default aten.scatter.reduce aten.scatter.src
aten.scatter.value aten.scatter.value_reduce aten.scatter_add.default aten.scatter_reduce.two aten.searchsorted.Scalar
aten.searchsorted.Tensor aten.select.int aten.select_scatter.default aten.selu.default aten.sgn.default
aten.sigmoid.default aten.sign.default aten.silu.default aten.sin.default aten.sinh.default aten.slice.Tensor
aten.slice_scatter.default aten.softmax.int aten.softplus.default aten.sort.default aten.sort.stable
aten.special_erf.default aten.special_erfc.default aten.special_expit.default aten.split.Tensor aten.split.sizes
aten.split_with_sizes.default aten.sqrt.default aten.square.default aten.squeeze.default aten.squeeze.dim
aten.squeeze.dims aten.squeeze_.default aten.squeeze_.dim aten.squeeze_.dims aten.stack.default aten.std.correction
aten.std.default aten.std.dim aten.std_mean.correction aten.std_mean.default aten.std_mean.dim aten.stft.default
aten.sub.Scalar aten.sub.Tensor aten.sum.default aten.sum.dim_IntList aten.swapaxes.default aten.swapaxes_.default
aten.swapdims.default aten.swapdims_.default aten.sym_constrain_range.default aten.sym_constrain_range_for_size.default
aten.sym_is_contiguous.default aten.sym_numel.default aten.sym_size.int aten.sym_storage_offset.default
aten.sym_stride.int aten.t.default aten.t_.default aten.tan.default aten.tanh.default aten.threshold.default
aten.tile.default aten.to.device aten.to.dtype aten.to.dtype_layout aten.to.other aten.topk.default aten.transpose.int
aten.transpose_.default aten.tril.default aten.triu.default aten.true_divide.Scalar aten.true_divide.Tensor
aten.trunc.default aten.type_as.default aten.unbind.int aten.unflatten.int aten.unfold.default aten.unsafe_chunk.default
aten.unsafe_split.Tensor aten.unsqueeze.default aten.unsqueeze_.default aten.upsample_bicubic2d.default
aten.upsample_bicubic2d.vec aten.upsample_bilinear2d.default aten.upsample_bilinear2d.vec aten.upsample_linear1d.default
aten.upsample_linear1d.vec aten.upsample_nearest1d.default aten.upsample_nearest1d.vec aten.upsample_nearest2d.default
aten.upsample_nearest2d.vec aten.upsample_nearest3d.default aten.upsample_nearest3d.vec
aten.upsample_trilinear3d.default aten.upsample_trilinear3d.vec aten.var.correction aten.var.default aten.var.dim
aten.var_mean.correction aten.var_mean.default aten.var_mean.dim aten.view.default aten.view.dtype aten.view_as.default
aten.view_as_complex.default aten.view_as_real.default aten.where.Scalar aten.where.ScalarOther aten.where.ScalarSelf
aten.where.default aten.where.self aten.zero.default aten.zeros.default aten.zeros_like.default
"""
OPERATORS = frozenset(_NAMES.split())
