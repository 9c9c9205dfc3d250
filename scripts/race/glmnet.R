# Time glmnet on a problem that solvers.py saved, and answer as it does.
#   Rscript glmnet.R FOLDER glmnet TOL LIMIT SECONDS
suppressMessages(library(glmnet))
arguments <- commandArgs(TRUE)
setwd(arguments[1])
meta <- jsonlite::fromJSON("meta.json")
n <- meta$shape[1]
d <- meta$shape[2]
doubles <- function(name) readBin(name, "double", file.size(name) / 8)
integers <- function(name) readBin(name, "integer", file.size(name) / 4)
X <- if (meta$sparse) {
  new("dgCMatrix", x = doubles("data"), i = integers("indices"), p = integers("indptr"), Dim = c(n, d))
} else {
  matrix(doubles("X"), n, d)
}
y <- matrix(doubles("y"), n)
if (meta$family == "cox" && ncol(y) == 2) colnames(y) <- c("time", "status")
if (meta$family == "cox" && ncol(y) == 3) y <- survival::Surv(y[, 3], y[, 1], y[, 2])
lambdas <- doubles("lambdas")
# Tweedie's family with the log link, for a power of 1.5.
tweedie <- function() {
  quasi(link = "log", variance = list(
    name = "mu^1.5", varfun = function(mu) mu * sqrt(mu), validmu = function(mu) all(mu > 0),
    dev.resids = function(y, mu, wt) 4 * wt * (sqrt(y) - sqrt(mu))^2 / sqrt(mu),
    initialize = expression({ n <- rep.int(1, nobs); mustart <- y + 0.1 * (y == 0) })
  ))
}
family <- switch(meta$family, multigaussian = "mgaussian", gamma = Gamma("log"), tweedie = tweedie(), meta$family)
fit_path <- function(X, y, lambdas) {
  glmnet(X, drop(y), family = family, alpha = meta$l1_ratio,
         lambda = lambdas, standardize = FALSE, type.gaussian = if (n > d && !meta$sparse) "covariance" else "naive",
         type.multinomial = if (meta$grouped) "grouped" else "ungrouped", cox.ties = "breslow",
         control = list(thresh = as.numeric(arguments[3]), maxit = 1e7))
}
fit_alternate_folds <- function(first) {
  for (fold in seq(first, meta$folds - 1, 2)) {
    rows <- (seq_len(n) - 1) %% meta$folds != fold
    fit_path(X[rows, ], y[rows, , drop = FALSE], lambdas)
  }
  TRUE
}
# Its fits alone, with no scoring, shared between two processes.
cross_validate <- function() {
  other <- parallel::mcparallel(fit_alternate_folds(0))
  fit_alternate_folds(1)
  fit <- fit_path(X, y, lambdas)
  if (!isTRUE(parallel::mccollect(other)[[1]])) stop("a fold failed")
  fit
}
invisible(fit_path(X, y, lambdas[1:3]))
times <- c()
while (length(times) == 0 || (length(times) < 15 && sum(times) < as.numeric(arguments[5]))) {
  invisible(gc())
  start <- Sys.time()
  fit <- if (meta$folds > 0) cross_validate() else fit_path(X, y, lambdas)
  times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
entries <- summary(if (is.list(fit$beta)) do.call(rbind, fit$beta) else fit$beta)
writeBin(as.double(rbind(entries$j - 1, entries$i - 1, entries$x)), "coef")
writeBin(as.double(if (is.null(fit$a0)) 0 * fit$lambda else fit$a0), "intercepts")
cat(median(times), "\n")
