# Read glmnet's arguments as JSON, and write its answer as JSON. glmnet_references.py runs this.
suppressMessages(library(glmnet))
given <- jsonlite::fromJSON(file("stdin"))
if (given$family == "cox") {
  given$y <- survival::Surv(given$y[, 1] + 1, given$y[, 2])  # glmnet refuses times of 0; only their order matters
  if (!is.null(given$strata)) given$y <- stratifySurv(given$y, given$strata)
  given$strata <- NULL
}
given$control <- list(thresh = 1e-20, maxit = 1e5, epsnr = 1e-14, mxitnr = 1000)
fit <- do.call(glmnet, given)
top <- do.call(glmnet, modifyList(given, list(lambda = NULL, nlambda = 5, lambda.min.ratio = 0.5)))$lambda[1]
betas <- if (is.list(fit$beta)) unname(fit$beta) else list(fit$beta)
answer <- list(
  coef = lapply(betas, function(beta) t(as.matrix(beta))),
  intercept = if (is.null(fit$a0)) 0 * fit$lambda else unname(fit$a0),
  deviance_ratio = fit$dev.ratio,
  lambda_max = top
)
cat(jsonlite::toJSON(answer, digits = I(9), auto_unbox = TRUE))
